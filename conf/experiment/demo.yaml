# @package _global_
# A small model on the bundled sample: no download, and under a minute.
defaults:
  - override /data: mnist_sample
  - override /model: capsnet_pooled
  - override /schedule: one_cycle

data:
  batch_size: 64
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 10
