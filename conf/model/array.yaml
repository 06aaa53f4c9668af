# @package _global_
# Capsules on one to three axes. The data chooses the convolutions, in trunk/.
defaults:
  - optional trunk@model: ${data}
  - _self_

model:
  _target_: capsnet.models.ArrayCapsNet
  primary_types: 4
  primary_dim: 16
  class_dim: 16
  fast: true
loss:
  reconstruction_weight: 0  # it has no decoder
