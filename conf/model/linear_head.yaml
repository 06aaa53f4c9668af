# @package _global_
# The twin of model=array with a linear head in place of the capsules; for photos, of model=backbone.
defaults:
  - optional trunk@model: ${data}
  - _self_
  - optional trunk/linear@_global_: ${data}
  - override /routing: null
  - override /loss: cross_entropy

model:
  _target_: capsnet.models.ArrayLinear
