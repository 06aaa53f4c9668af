# @package _global_
# The paper's small model for SVHN. The length and the schedule are untuned: studies/brief.yaml is
# all that has been run.
defaults:
  - override /data: svhn
  - override /schedule: short_warmup

model:
  stem_channels: 64
  primary_types: 16
  primary_dim: 6
  class_dim: 8
trainer:
  max_epochs: 50
