# @package _global_
# Byerly, Kalganova and Dear, 2021. experiment=homogeneous adds their augmentation and schedule.
defaults:
  - _self_
  - override /routing: null
  - override /loss: cross_entropy

model:
  _target_: capsnet.models.HomogeneousCapsNet
  background: null  # subtracted from the images. null is the data's median colour: 0 for MNIST
  channels: [32, 48, 64, 80, 96, 112, 128, 144, 160]
  branch_every: 3
  learn_merge: true
