# @package _global_
# model=stack with convolutions in place of its capsules, and about as many parameters.
defaults:
  - sequential_cnn
  - _self_

model:
  layers:
    - {kind: conv, channels: 32, pool: 2}
    - {kind: conv, channels: 32, pool: 2}
    - {kind: conv, channels: 32, padding: 0}
    - {kind: conv, channels: 96, stride: 2, padding: 0}
