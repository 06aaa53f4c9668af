# Matrix capsules and a CNN on smallNORB. Both are tuned on a held-out toy, and train on all five.
overrides: experiment=smallnorb data.val_toys=[] callbacks.dashboard.enabled=false
settings:
  matrix: {label: Matrix capsules, published: 2.2}
  cnn: {label: CNN, overrides: model=cnn_small model.dropout=0.2, published: 5.2}
tuning:
  overrides: data.val_toys=[4] trainer.max_epochs=3 trainer.check_val_every_n_epoch=3
  start: 0.01
claims:
  - text: Matrix capsules beat a CNN [on smallNORB](#smallnorb)
    better: matrix
    than: cnn
