# Whether capsules know toys from new heights better than a CNN that is as good at the familiar ones.
overrides: experiment=viewpoint callbacks.dashboard.enabled=false
settings:
  matrix: {label: Matrix capsules, published: 12.3}
  cnn: {label: CNN, overrides: model=toys_cnn, published: 17.8}
tuning:
  overrides: >-
    callbacks.early_stopping.stopping_threshold=null
    trainer.max_epochs=6 trainer.check_val_every_n_epoch=6
  start: 0.002
columns: {"Familiar error, %": val/accuracy, Steps: train/steps}
claims:
  - text: Matrix capsules generalise to [novel viewpoints](#novel-viewpoints) better than a CNN
    better: matrix
    than: cnn
