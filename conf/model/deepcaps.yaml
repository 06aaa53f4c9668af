# @package _global_
# Rajasegaran and others, 2019. capsnet/models/deepcaps.py lists the departures.
model:
  _target_: capsnet.models.DeepCaps
  enlarge: 1  # the paper has 2 for CIFAR-10 and SVHN, which takes four times as long
  stem_channels: 128
  types: 32
  dims: [4, 8, 8, 8]  # a residual cell for each
  class_dim: 32
  norm: true
  decoder: [16, 64, 32, 16, 8]
  fast: true
loss:
  reconstruction_weight: 0.00013  # their 0.4 is on the mean of 3×32×32 squares, and ours on the sum
