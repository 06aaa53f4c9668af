# @package _global_
# Our most accurate capsule net for small colour pictures, with any data=. For your own, add
# data.flip=true if a mirror image has the same class.
defaults:
  - override /data: cifar10
  - override /model: deep
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  min_epoch_size: 6400
loss:
  reconstruction_weight: 0
optimizer:
  lr: 4e-3
  weight_decay: 0.25
trainer:
  max_epochs: 22
