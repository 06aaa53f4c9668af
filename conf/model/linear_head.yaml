# @package _global_
# The twin of a preset's model, with a linear head in place of the capsules.
defaults:
  - twin@_global_: ${recipe}
  - override /routing: null
  - override /loss: cross_entropy
