# @package _global_
# One model of the paper's CIFAR-10 ensemble, on 24×24 crops. The length and the schedule are
# untuned: studies/brief.yaml is all that has been run.
defaults:
  - override /data: cifar10
  - override /routing: none_of_these
  - override /schedule: short_warmup

model:
  primary_types: 64
data:
  trim: 4
  shift: 4
trainer:
  max_epochs: 100
