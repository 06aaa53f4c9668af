# @package _global_
# The weights that ship with the package. Warps prepare them for other people's handwriting, and a
# heavier reconstruction loss makes their reconstructions sharp. `make weights` adds model.class_std,
# which stays out of this file because not every model has that key.
defaults:
  - override /data: mnist_continental
  - override /model: capsnet_small
  - override /optimizer: adamw
  - override /schedule: short_warmup

model:
  decoder: [256, 320]
loss:
  reconstruction_weight: 0.005
data:
  rotate: 12
  stretch: 0.15
  shear: 0.15
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 18
