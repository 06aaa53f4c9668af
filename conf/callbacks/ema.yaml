# Validates, keeps and tests an exponential moving average of the weights.
defaults:
  - default
  - _self_

ema:
  _target_: lightning.pytorch.callbacks.EMAWeightAveraging
  decay: 0.99
