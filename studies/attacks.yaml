# Whether capsules withstand adversarial attacks. The reconstruction has ten times its usual weight,
# since it is also the detector.
overrides: >-
  data=mnist data.shift=1 optimizer=adamw schedule=one_cycle trainer.max_epochs=3
  trainer.check_val_every_n_epoch=3 model.background=0.13 callbacks.dashboard.enabled=false
settings:
  capsnet:
    label: CapsNet
    overrides: >-
      model=capsnet_small model.stem_channels=32 model.primary_types=2 model.class_std=0.05
      loss.reconstruction_weight=0.005
  cnn:
    label: CNN
    overrides: model=cnn_small model.channels=[32,64] model.hidden=[81] model.dropout=0.2
tuning:
  overrides: trainer.max_epochs=1 trainer.check_val_every_n_epoch=1
  start: 0.02
robustness: split=test max_images=1000 curves=[noise,blur,fgsm,pgd,detector] restarts=4
as_error: false
columns: {"FGSM at 0.1": fgsm@0.1, "PGD at 0.05": pgd@0.05, "PGD at 0.1": pgd@0.1, "PGD at 0.15": pgd@0.15}
claims:
  - text: Capsules withstand [PGD](#attacks) better than a CNN, at ε = 0.1
    better: capsnet
    than: cnn
    metric: pgd@0.1
