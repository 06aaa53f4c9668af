# @package _global_
# A scene's cube and its label map. Add data.path=FOLDER.
defaults:
  - override /data: hyperspectral
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  batch_size: 32
  min_epoch_size: 12800
  flip: true
  flip_vertical: true
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 10
callbacks:
  best:
    monitor: step  # the last weights: so little validation data would choose an epoch by luck
