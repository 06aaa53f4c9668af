# @package _global_
# Our most accurate recipe for overlapping digits. Each epoch makes 55,000 new pairs.
defaults:
  - override /data: multimnist
  - override /model: pairs
  - override /optimizer: adamw
  - override /schedule: short_warmup

optimizer:
  lr: 5e-3
trainer:
  max_epochs: 26
