# @package _global_
# The baseline for model=affine: of the CNNs that were tried, the best on distorted validation digits.
defaults:
  - sequential_cnn
  - _self_

model:
  layers:
    - {kind: conv, channels: 32, kernel_size: 5, stride: 2}
    - {kind: conv, channels: 64, pool: 2}
    - {kind: conv, channels: 64}
    - {kind: conv, channels: 64, pool: 2}
    - {kind: conv, channels: 128, pool: 2}
    - {kind: conv, channels: 256, kernel_size: 1}
