# @package _global_
# The small model, narrowed and tuned on MNIST's validation split for accuracy in half a minute.
defaults:
  - override /data: mnist
  - override /model: capsnet_small
  - override /optimizer: adamw
  - override /schedule: one_cycle

model:
  stem_channels: 32
  primary_types: 2
  decoder: [64]
  class_std: 0.05
  background: 0.13  # MNIST's mean pixel. For other data, use null
data:
  shift: 1
optimizer:
  lr: 2.4e-2
trainer:
  max_epochs: 3
