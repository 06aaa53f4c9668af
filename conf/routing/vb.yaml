# @package _global_
# Variational Bayes: De Sousa Ribeiro, Leontidis and Kollias, 2020.
defaults:
  - _self_
  - override /loss: cross_entropy

model:
  routing:
    _target_: capsnet.layers.VBRouting
    iterations: 3
    affine: true
    input_std: 0.1
