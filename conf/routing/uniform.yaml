# @package model.routing
# No routing: the coupling stays uniform, as it is in the first iteration.
defaults:
  - dynamic
  - _self_

iterations: 1
