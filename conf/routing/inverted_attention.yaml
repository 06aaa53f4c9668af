# @package _global_
# Inverted dot-product attention: Tsai, Srivastava, Goh and Salakhutdinov, 2020.
defaults:
  - _self_
  - override /loss: cross_entropy

model:
  routing:
    _target_: capsnet.layers.InvertedAttentionRouting
    iterations: 2
    input_std: 1.0
