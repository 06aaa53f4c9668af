# @package _global_
# A scene's cube and its label map. Add data.path=FOLDER.
defaults:
  - override /data: hyperspectral
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  shift: 0
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 10
