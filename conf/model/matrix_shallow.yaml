# @package _global_
# The small net with a strided primary layer in place of its first routed one, and batch norm.
defaults:
  - matrix
  - _self_
  - override /routing: em2

model:
  primary_kernel: 3
  primary_stride: 2
  batch_norm: true
  types: [16]
  strides: [1]
optimizer:
  lr: 1.5e-2
