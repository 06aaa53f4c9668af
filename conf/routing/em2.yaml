# @package _global_
# EM with two iterations, which takes about two thirds of the time of three.
defaults:
  - em
  - _self_

model:
  routing:
    iterations: 2
