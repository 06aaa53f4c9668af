defaults:
  - default
  - _self_

early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/accuracy
  mode: null  # min or max. null follows the metric's name
  patience: 5
  check_on_train_epoch_end: false  # after each validation instead
