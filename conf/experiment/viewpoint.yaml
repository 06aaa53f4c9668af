# @package _global_
# Trains on smallNORB's three lowest elevations until the test toys pass an accuracy at those, then
# tests on the other six. The weight average makes the accuracy rise smoothly.
defaults:
  - smallnorb
  - override /schedule: constant
  - override /callbacks: matched_93

data:
  viewpoints: novel_elevation
  val_test_toys: true
  trim: 8
  shift: 8
  rotate: 12
  stretch: 0.3
  shear: 0.2
  contrast: 0.4
optimizer:
  lr: 1e-3
trainer:
  max_epochs: 40
