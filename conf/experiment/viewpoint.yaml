# @package _global_
# Trains on smallNORB's three lowest elevations until the test toys pass an accuracy at those, then
# tests on the other six. The weight average makes the accuracy rise smoothly.
defaults:
  - override /data: smallnorb
  - override /model: matrix_shallow
  - override /schedule: constant
  - override /callbacks: matched_90

data:
  viewpoints: novel_elevation
  val_toys: []
  val_test_toys: true
  batch_size: 64
  stretch: 0.2
  contrast: 0.4
optimizer:
  lr: 1e-3
trainer:
  max_epochs: 40
