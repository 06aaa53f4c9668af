# @package _global_
data:
  shift: 3
  erase: 6
