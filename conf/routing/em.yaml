# @package _global_
# Hinton, Sabour and Frosst, 2018. docs/family.md explains the keys, and gives the paper's values.
defaults:
  - _self_
  - override /loss: cross_entropy

model:
  routing:
    _target_: capsnet.layers.EMRouting
    iterations: 3
    variance_floor: 1.0
    inverse_temperature: 0.05
    mean_mass: 100
    beta_a_scale: 1000
    initial_beta_u: -0.4
    initial_beta_a: -0.8
    input_std: 1.0
