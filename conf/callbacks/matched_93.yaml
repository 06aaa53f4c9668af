defaults:
  - matched_99
  - _self_

early_stopping:
  stopping_threshold: 0.93
