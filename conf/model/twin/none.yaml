# The convolutions of model=array, which the data chooses. For photos, those of model=backbone.
defaults:
  - optional /model/trunk@model: ${data}
  - _self_
  - optional /model/trunk/linear@_global_: ${data}

model:
  _target_: capsnet.models.ArrayLinear
