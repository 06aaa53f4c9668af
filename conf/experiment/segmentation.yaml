# @package _global_
# Pictures or volumes with their masks. Add data.path=.
defaults:
  - override /data: segmentation
  - override /model: ucaps
  - override /optimizer: adamw
  - override /schedule: one_cycle

optimizer:
  lr: 3e-3
  weight_decay: 0.05
trainer:
  max_epochs: 5
