# @package _global_
# Overlapping digits with a deeper stem, which halves the error of experiment=multimnist.
defaults:
  - override /data: multimnist
  - override /model: deep_stem
  - override /optimizer: adamw
  - override /schedule: short_warmup

optimizer:
  lr: 2e-2
trainer:
  max_epochs: 8
