# @package _global_
# Discs and squares, in under a minute and with no download.
defaults:
  - segmentation
  - override /data: shapes

trainer:
  max_epochs: 3
