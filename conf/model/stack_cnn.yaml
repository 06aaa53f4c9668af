# @package _global_
# model=stack with convolutions in place of its capsules, and about as many parameters.
defaults:
  - _self_
  - override /routing: null
  - override /loss: cross_entropy

model:
  _target_: capsnet.models.SequentialLinear
  layers:
    - {kind: conv, channels: 32, pool: 2}
    - {kind: conv, channels: 32, pool: 2}
    - {kind: conv, channels: 32, padding: 0}
    - {kind: conv, channels: 96, stride: 2, padding: 0}
  fast: true
