# @package _global_
# Homogeneous vector capsules with their authors' augmentation, batch, schedule and weight average.
defaults:
  - override /data: mnist
  - override /model: homogeneous
  - override /schedule: gentle_decay
  - override /callbacks: ema

data:
  batch_size: 120
  rotate: 30
  shift: 14
  keep_in_frame: true
  squeeze: 7
  erase: 4
  normal: true
callbacks:
  ema:
    decay: 0.999  # so validation trails by some 1,000 steps. Lower it for a short run
trainer:
  max_epochs: 300
