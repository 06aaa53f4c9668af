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
optimizer:
  lr: 1e-3
trainer:
  max_epochs: 40
