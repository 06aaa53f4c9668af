# @package _global_
# Trains on upright digits until validation passes 99%, then tests on distorted ones.
defaults:
  - override /data: affnist_style
  - override /model: affine
  - override /optimizer: adamw
  - override /schedule: short_warmup
  - override /callbacks: matched_99

loss:
  reconstruction_weight: 0
data:
  batch_size: 64
optimizer:
  lr: 2e-2
trainer:
  max_epochs: 4
  val_check_interval: 0.25  # of an epoch, so that a run stops soon after it passes
