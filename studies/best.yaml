# The lowest error on MNIST, with any capsule model and augmentation. Of these recipes, the one
# with the lower validation margin loss counts.
overrides: experiment=best callbacks.dashboard.enabled=false
settings:
  deep_stem: {label: Five convolutions}
  averaged:
    label: The same, with averaged weights and half the learning rate
    overrides: callbacks=ema callbacks.ema.decay=0.998 optimizer.lr=0.005
columns: {"Validation error, %": val/accuracy, Validation margin loss: val/margin}
