# @package _global_
# Overlapping digits with a deeper stem than experiment=multimnist, and twice its epochs.
defaults:
  - override /data: multimnist
  - override /model: deep_stem
  - override /optimizer: adamw
  - override /schedule: short_warmup

optimizer:
  lr: 2e-2
trainer:
  max_epochs: 8
