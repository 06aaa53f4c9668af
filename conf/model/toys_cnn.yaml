# @package _global_
# model=toys with a convolution of the same width in place of each grid of capsules.
defaults:
  - sequential_cnn
  - _self_

model:
  layers:
    - {kind: conv, channels: 32, kernel_size: 5, stride: 2}
    - {kind: conv, channels: 32}
    - {kind: conv, channels: 64, pool: 2}
    - {kind: conv, channels: 64}
    - {kind: conv, channels: 128, stride: 2}
    - {kind: conv, channels: 128, padding: 0}
