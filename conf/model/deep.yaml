# @package _global_
# The model of experiment=deep: model=sequential with the layers in trunk/deep.yaml.
defaults:
  - trunk@model: deep
  - _self_

model:
  _target_: capsnet.models.SequentialCapsNet
  decoder: [128, 256]  # built only for a loss with a reconstruction weight
  fast: true
loss:
  reconstruction_weight: 0
