# @package _global_
# Your photos, with capsules on a pretrained ResNet-18. Add data.path=FOLDER.
defaults:
  - override /data: photos
  - override /model: backbone
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  min_epoch_size: 1024
  balance: 0.5
optimizer:
  lr: 1e-2
  weight_decay: 0.05
trainer:
  max_epochs: 6
callbacks:
  dashboard:
    max_images: 500
