# Stops at 99%. The weight average makes the accuracy rise smoothly.
defaults:
  - matched_accuracy
  - ema
  - _self_

early_stopping:
  stopping_threshold: 0.99
