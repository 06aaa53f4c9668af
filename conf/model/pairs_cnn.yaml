# @package _global_
# model=pairs with a convolution of the same width in place of its primary capsules.
defaults:
  - sequential_cnn
  - _self_

model:
  layers:
    - {kind: conv, channels: 16, kernel_size: 5, padding: 0, pool: 2}
    - {kind: conv, channels: 32}
    - {kind: conv, channels: 64, pool: 2}
    - {kind: conv, channels: 64}
    - {kind: conv, channels: 64}
    - {kind: conv, channels: 128, pool: 2}
    - {kind: conv, channels: 128}
    - {kind: conv, channels: 128, kernel_size: 1}
