# @package _global_
# Pictures of any bands, or with data.axes=3 volumes. Add data.path=.
defaults:
  - override /data: arrays
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  batch_size: 32
  min_epoch_size: 6400
  # Each training example gets its own random amount of each. 0.1 is up to 10%.
  slide: 0  # of each side, either way
  gain: 0  # about each channel's mean
  noise: 0  # of each channel's standard deviation
  flip: false  # along the last axis. True only if a mirror image has the same class
optimizer:
  lr: 1e-2
trainer:
  max_epochs: 3
