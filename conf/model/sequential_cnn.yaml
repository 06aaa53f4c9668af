# @package _global_
# A list of convolutions, a mean over the positions and a linear layer: a baseline for model=sequential.
defaults:
  - _self_
  - override /routing: null
  - override /loss: cross_entropy

model:
  _target_: capsnet.models.SequentialLinear
  layers:
    - {kind: conv, channels: 32, kernel_size: 5, stride: 2}
    - {kind: conv, channels: 32, stride: 2}
    - {kind: conv, channels: 64, stride: 2}
  fast: true
