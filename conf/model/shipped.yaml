# The model of the shipped weights: five convolutions, and a grid of 4×4 capsules that see 22 px.
defaults:
  - deep_stem
  - _self_

channels: [24, 48, 64, 64, 64]
kernels: [3, 4, 3, 3, 3]
strides: [1, 2, 1, 1, 1]
primary_stride: 1
decoder: [256, 320]
