# @package _global_
# Series, recordings or heartbeats. Add data.path=.
defaults:
  - override /data: signals
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  shift: 0
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 10
