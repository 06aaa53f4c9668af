# Capsules and a linear head on a pretrained ResNet-18, with TensorFlow's flower photos.
overrides: experiment=photos data.path=flowers
settings:
  backbone: {overrides: model=backbone}
  backbone_linear: {overrides: model=backbone_linear}
as_error: false
columns: {"Macro-F1, %": test/macro_f1, "AUROC, %": test/auroc, ECE: test/ece}
claims:
  - text: Capsules beat a linear head on [photos](#photos)
    better: backbone
    than: backbone_linear
