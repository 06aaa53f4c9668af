# @package _global_
# Our most accurate MNIST recipe: the paper's capsules on five convolutions, with warped digits.
defaults:
  - override /data: mnist
  - override /model: deep_stem
  - override /optimizer: adamw
  - override /schedule: short_warmup
  - override /callbacks: slow_ema

model:
  channels: [24, 48, 48, 64, 64]
  kernels: [3, 3, 3, 3, 3]
  strides: [1, 2, 1, 1, 1]
  primary_kernel: 4
  primary_stride: 1
loss:
  reconstruction_weight: 0
data:
  rotate: 12
  stretch: 0.12
  shear: 0.12
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 30
callbacks:
  best:  # accuracy would rest on some fifteen mistakes, and so choose mostly by luck
    monitor: val/margin
