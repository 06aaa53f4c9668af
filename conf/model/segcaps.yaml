# @package _global_
# For masks: capsules throughout, with local routing.
defaults:
  - _self_
  - override /loss: dice

model:
  _target_: capsnet.models.SegCaps
  types: [2, 4, 8, 8]  # at each level
  dim: 8
  fast: true
