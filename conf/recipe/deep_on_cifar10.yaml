# @package _global_
defaults:
  - deep_on_table
  - _self_

data:
  flip: true
