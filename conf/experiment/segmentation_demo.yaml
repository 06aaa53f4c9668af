# @package _global_
# Discs and squares, in under a minute and with no download.
defaults:
  - segmentation
  - override /data: shapes

data:
  min_epoch_size: 600
trainer:
  max_epochs: 2
