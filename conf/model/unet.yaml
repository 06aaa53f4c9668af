# @package _global_
# For masks: model=ucaps with convolutions in place of its capsules.
defaults:
  - _self_
  - override /routing: null
  - override /loss: dice

model:
  _target_: capsnet.models.UNet
  widths: [16, 32, 64, 128]  # the channels at each level
  fast: true
loss:
  margin_weight: 0
