# @package _global_
# A folder of sounds for each class. Add data.path=FOLDER.
defaults:
  - override /data: audio
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  shift: 0
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 10
