# The convolutions of model=deep.
defaults:
  - /model/trunk@model: deep
  - _self_

model:
  _target_: capsnet.models.SequentialLinear
  fast: true
