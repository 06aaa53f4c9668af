# @package _global_
# For masks: a capsule encoder and a convolutional decoder.
defaults:
  - _self_
  - override /loss: dice

model:
  _target_: capsnet.models.UCaps
  widths: [16, 32]  # the channels of the levels of convolutions
  types: [4, 8]  # the capsule types of the levels below them
  dim: 16
  fast: true
