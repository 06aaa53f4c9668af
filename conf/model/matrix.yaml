# @package _global_
# The small net of Hinton, Sabour and Frosst, 2018: 68K parameters on smallNORB.
defaults:
  - _self_
  - override /routing: em

model:
  _target_: capsnet.models.MatrixCapsNet
  background: null  # subtracted from the images. null is the data's median colour: 0 for MNIST
  stem_channels: 64
  stem_kernel: 5
  stem_stride: 2
  primary_types: 8
  primary_kernel: 1
  primary_stride: 1
  batch_norm: false  # in the stem and the primary capsules

  # The convolutional capsule layers.
  types: [16, 16]
  strides: [2, 1]
  kernel: 3
  padding: 0
  dim: 16
  matrix: true  # false makes the poses vectors

  # The class layer.
  shared: true  # one transformation for all positions
  coordinates: 1.0  # the scale of coordinate addition

  concurrent: null  # route all layers at once. null does so if the routing can
  weight_std: null  # of the initial transformations. null is the routing's
  decoder: [128, 256]  # built only for a loss with a reconstruction weight
  fast: true
