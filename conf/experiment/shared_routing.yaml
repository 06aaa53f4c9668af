# @package _global_
# The tutorial variant with one set of routing logits for the whole batch, unit-normal class
# weights and no decoder. Those weights saturate every capsule unless the convolutions start small
# and the learning rate is low.
defaults:
  - override /routing: shared

model:
  class_std: 1.0
  stem_std: 0.064
  primary_std: 0.002
loss:
  reconstruction_weight: 0
optimizer:
  lr: 3e-5
data:
  shift: 0
