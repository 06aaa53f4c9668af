# @package _global_
# Matrix capsules on all of smallNORB's training toys, so nothing validates. To compare settings,
# add data.val_toys=[4,7] test=false.
defaults:
  - override /data: smallnorb
  - override /model: toys
  - override /optimizer: adamw
  - override /schedule: one_cycle

loss:
  reconstruction_weight: 0
data:
  batch_size: 64
  val_toys: []
  trim: 4  # 40 px show the whole toy. Held-out toys do worse after warps
  shift: 4
optimizer:
  lr: 1e-2
trainer:
  max_epochs: 8
