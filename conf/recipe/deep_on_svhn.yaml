# @package _global_
defaults:
  - deep_on_table
