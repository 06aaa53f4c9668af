# Capsules and their twin with a linear head, in each field. docs/fields.md describes the data.
settings:
  ecg5000: {label: ECG5000, overrides: experiment=signals data.path=ecg5000, published: 94.5}
  ecg5000_linear:
    label: ECG5000, linear head
    overrides: experiment=signals data.path=ecg5000 model=linear_head
  vowels: {label: Japanese vowels, overrides: experiment=signals data.path=japanese_vowels}
  vowels_linear:
    label: Japanese vowels, linear head
    overrides: experiment=signals data.path=japanese_vowels model=linear_head
  mitbih: {label: MIT-BIH, overrides: experiment=signals data.path=mitbih}
  mitbih_linear:
    label: MIT-BIH, linear head
    overrides: experiment=signals data.path=mitbih model=linear_head
  cwru: {label: CWRU, overrides: experiment=signals data.path=cwru}
  cwru_linear:
    label: CWRU, linear head
    overrides: experiment=signals data.path=cwru model=linear_head
  words:
    label: Words
    overrides: experiment=audio data.path=words 'data.groups="^([^_]+)_"'
  words_linear:
    label: Words, linear head
    overrides: experiment=audio data.path=words 'data.groups="^([^_]+)_"' model=linear_head
  pines: {label: Indian Pines by regions, overrides: experiment=hyperspectral data.path=indian_pines}
  pines_linear:
    label: Indian Pines by regions, linear head
    overrides: experiment=hyperspectral data.path=indian_pines model=linear_head
  pines_random:
    label: Indian Pines, a random 15%
    overrides: experiment=hyperspectral data.path=indian_pines data.random_split=0.15
  pines_random_linear:
    label: Indian Pines, a random 15%, linear head
    overrides: experiment=hyperspectral data.path=indian_pines data.random_split=0.15 model=linear_head
  digits: {label: None to three digits, overrides: experiment=arrays data.path=digits.npz}
  digits_linear:
    label: None to three digits, linear head
    overrides: experiment=arrays data.path=digits.npz model=linear_head
  single_digits:
    label: Several digits after training on one
    overrides: experiment=arrays data.path=single_digits.npz
  single_digits_linear:
    label: Several digits after training on one, linear head
    overrides: experiment=arrays data.path=single_digits.npz model=linear_head
as_error: false
columns: {"Macro-F1, %": test/macro_f1, "Balanced accuracy, %": test/balanced_accuracy, Kappa: test/kappa}
claims:
  - text: Capsules trained on single labels [find several](fields.md#results) better than a CNN
    better: single_digits
    than: single_digits_linear
