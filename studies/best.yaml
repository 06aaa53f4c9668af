# The lowest error on MNIST, with any capsule model and augmentation.
overrides: experiment=best callbacks.dashboard.enabled=false
settings:
  deep_stem: {label: Five convolutions and the paper's capsules}
