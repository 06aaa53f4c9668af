# @package _global_
# The paper's model, loss, optimiser and 2 px shifts. Its authors decay the learning rate for 300,000
# steps; this schedule fits 30 epochs.
defaults:
  - override /data: mnist
  - override /model: capsnet
  - override /schedule: short_warmup

trainer:
  max_epochs: 30
callbacks:
  best:  # accuracy would rest on some twenty mistakes, and so choose mostly by luck
    monitor: val/margin
