# The lowest error on MNIST, with any capsule model and augmentation.
overrides: experiment=best callbacks.dashboard.enabled=false
settings:
  averaged:  # the preset's own values, spelt out so that its rows hold at their commits too
    label: Five convolutions
    overrides: callbacks=ema callbacks.ema.decay=0.998 optimizer.lr=0.005
columns: {"Validation error, %": val/accuracy, Validation margin loss: val/margin}
