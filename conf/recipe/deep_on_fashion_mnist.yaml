# @package _global_
data:
  shift: 1
  erase: 6
  flip: true
trainer:
  max_epochs: 14
