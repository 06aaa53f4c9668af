# @package _global_
# Trains on upright digits until validation passes 98%, then tests on distorted ones.
defaults:
  - override /data: affnist_style
  - override /model: capsnet_small
  - override /schedule: one_cycle
  - override /callbacks: matched_accuracy

optimizer:
  lr: 5e-3
trainer:
  max_epochs: 3
  val_check_interval: 0.125  # of an epoch, so that a run stops soon after it passes
