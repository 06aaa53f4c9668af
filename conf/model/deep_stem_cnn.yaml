# @package _global_
# model=deep_stem with a convolution and a hidden layer in place of its two capsule layers.
defaults:
  - _self_
  - override /routing: null
  - override /loss: cross_entropy

model:
  _target_: capsnet.models.DeepStemCNN
  background: null  # subtracted from the images. null is the data's median colour: 0 for MNIST
  channels: [32, 64, 64, 128]
  kernels: [5, 3, 4, 3]
  strides: [2, 1, 1, 2]
  hidden: [160]
  dropout: 0.0
