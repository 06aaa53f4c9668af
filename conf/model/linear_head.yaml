# @package _global_
# A linear head in place of the capsules: of model=array, for photos of model=backbone, and in
# experiment=deep of model=deep.
defaults:
  - optional trunk@model: ${data}
  - _self_
  - optional trunk/linear@_global_: ${data}
  - optional twin@_global_: of_${experiment}
  - override /routing: null
  - override /loss: cross_entropy

model:
  _target_: capsnet.models.ArrayLinear
