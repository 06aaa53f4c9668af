# Matrix capsules and a CNN on smallNORB. Both are tuned on two held-out toys, and train on all five.
# The CNN's steps are quicker, so it gets the same time in more epochs.
overrides: experiment=smallnorb callbacks.dashboard.enabled=false
settings:
  matrix: {label: Matrix capsules, published: 2.2}
  cnn: {label: CNN, overrides: model=toys_cnn trainer.max_epochs=18, published: 5.2}
tuning:
  overrides: data.val_toys=[4,7] trainer.max_epochs=2 trainer.check_val_every_n_epoch=2
  start: 0.01
columns: {Seconds on one core: train/seconds}
claims:
  - text: Matrix capsules beat a CNN [on smallNORB](#smallnorb)
    better: matrix
    than: cnn
