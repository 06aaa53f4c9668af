# @package _global_
# Trains on upright digits until validation passes 99%, then tests on distorted ones. The weight
# average makes the accuracy rise smoothly.
defaults:
  - override /data: affnist_style
  - override /model: capsnet_small
  - override /optimizer: adamw
  - override /schedule: short_warmup
  - override /callbacks: [matched_accuracy, ema]

optimizer:
  lr: 5e-3
callbacks:
  early_stopping:
    stopping_threshold: 0.99
trainer:
  max_epochs: 8
  val_check_interval: 0.25  # of an epoch, so that a run stops soon after it passes
