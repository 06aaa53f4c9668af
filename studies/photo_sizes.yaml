# experiment=photos on few photos, and on many classes of unequal sizes. docs/results.md describes
# the two folders.
overrides: experiment=photos
seeds: [0]
settings:
  hundred_backbone:
    label: 100 flower photos of each class, `backbone`
    overrides: data.path=hundred model=backbone
  hundred_backbone_linear:
    label: The same, `backbone_linear`
    overrides: data.path=hundred model=backbone_linear
  sixty_backbone:
    label: 60 classes of 5 to 300 pictures, `backbone`
    overrides: data.path=sixty model=backbone
as_error: false
columns: {"Balanced accuracy, %": test/balanced_accuracy}
