# @package _global_
# The weights that ship with the package. Warps prepare them for other people's handwriting, and a
# heavier reconstruction loss makes their reconstructions sharp.
defaults:
  - override /data: mnist_everyday
  - override /model: shipped
  - override /optimizer: adamw
  - override /schedule: short_warmup
  - override /callbacks: slow_ema

loss:
  reconstruction_weight: 0.002
data:
  rotate: 12
  stretch: 0.15
  shear: 0.15
  unwarped: 0.5  # or only pairs would be fully white, and a sharp digit would look like two
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 44
callbacks:
  best:  # accuracy would rest on some twenty mistakes, and so choose mostly by luck
    monitor: val/margin
