# @package _global_
# The full net of Hinton, Sabour and Frosst, 2018: 310K parameters on smallNORB.
defaults:
  - matrix
  - _self_

model:
  stem_channels: 32
  primary_types: 32
  types: [32, 32]
