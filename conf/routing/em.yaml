# @package _global_
# Hinton, Sabour and Frosst, 2018. mean_mass=null and beta_a_scale=1 give the paper's equations.
defaults:
  - _self_
  - override /loss: spread

model:
  routing:
    _target_: capsnet.layers.EMRouting
    iterations: 3
    variance_floor: 0.0005
    inverse_temperature: 0.01
    mean_mass: 100
    beta_a_scale: 1000
