# @package _global_
# The baseline's own best learning rate on the held-out toys.
optimizer:
  lr: 5e-3
