# @package _global_
# Pictures of any bands, and volumes. Add data.path=.
defaults:
  - override /data: arrays
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  shift: 0
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 10
