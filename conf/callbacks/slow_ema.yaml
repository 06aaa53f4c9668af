# A weight average over some 500 steps, for runs of many times that length.
defaults:
  - ema
  - _self_

ema:
  decay: 0.998
