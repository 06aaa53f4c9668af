# model=linear_head in experiment=deep has that model's convolutions.
defaults:
  - none@_here_
  - /model/trunk/deep@model
  - _self_

model:
  _target_: capsnet.models.SequentialLinear
  fast: true
