# @package _global_
# Our most accurate capsule net for small colour pictures, with any data=. For your own, add
# data.flip=true if a mirror image has the same class.
defaults:
  - override /data: cifar10
  - override /model: deep
  - override /optimizer: adamw
  - override /schedule: one_cycle
  - override /recipe: deep  # the epochs and the augmentation for each data set, and the twin

optimizer:
  lr: 3e-3
  weight_decay: 0.15
