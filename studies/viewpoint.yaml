# Whether capsules know toys from new heights better than a CNN that is as good at the familiar ones.
overrides: experiment=viewpoint callbacks.dashboard.enabled=false
seeds: [0, 1, 2, 3, 4]
settings:
  matrix: {label: Matrix capsules, published: 12.3}
  cnn: {label: CNN, overrides: model=cnn_small model.dropout=0.2, published: 17.8}
tuning:
  overrides: >-
    callbacks.early_stopping.stopping_threshold=null
    trainer.max_epochs=8 trainer.check_val_every_n_epoch=8
  start: 0.005
columns: {"Familiar error, %": val/accuracy, Steps: train/steps}
claims:
  - text: Matrix capsules generalise to [novel viewpoints](#novel-viewpoints) better than a CNN
    better: matrix
    than: cnn
