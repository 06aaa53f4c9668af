# @package _global_
# Matrix capsules on smallNORB, tuned on held-out toys. For a final run, add data.val_toys=[].
# The learning rate comes with the model, so model=cnn_small is a fair baseline with its own.
defaults:
  - override /data: smallnorb
  - override /model: matrix_shallow
  - override /schedule: one_cycle

data:
  batch_size: 64
  val_toys: [4]
  stretch: 0.2
  contrast: 0.4
trainer:
  max_epochs: 20
