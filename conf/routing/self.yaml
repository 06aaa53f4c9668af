# @package _global_
# Self-routing: Hahn, Pyeon and Kim, 2019.
defaults:
  - _self_
  - override /loss: cross_entropy

model:
  routing:
    _target_: capsnet.layers.SelfRouting
    input_std: 2.0
