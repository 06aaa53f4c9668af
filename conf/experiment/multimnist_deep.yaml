# @package _global_
# Overlapping digits with model=deep_stem, in a third of the pairs that experiment=multimnist takes.
defaults:
  - override /data: multimnist
  - override /model: deep_stem
  - override /optimizer: adamw
  - override /schedule: short_warmup

optimizer:
  lr: 2e-2
trainer:
  max_epochs: 8
