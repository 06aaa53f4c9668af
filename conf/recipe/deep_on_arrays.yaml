# @package _global_
data:
  slide: 0.06  # of each side, either way
  flip: false  # along the last axis
