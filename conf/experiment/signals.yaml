# @package _global_
# Series of 7 to 5,000 samples, recordings or heartbeats. Add data.path=.
defaults:
  - override /data: signals
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  batch_size: 32
  min_epoch_size: 4096
  balance: 0.5
  balance_floor: 300  # a smaller class counts as this large, so small sets are not balanced
  # Each training example gets its own random amount of each. 0.1 is up to 10%.
  slide: 0.03  # of the length, either way
  stretch: 0  # of time, for half the examples. It suits gestures, but not vibration
  gain: 0.3  # about each channel's mean
  noise: 0.3  # of each channel's standard deviation
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 3
callbacks:
  best:
    monitor: step  # the last weights: so little validation data would choose an epoch by luck
