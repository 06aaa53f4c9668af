# MNIST presets at lengths that need a GPU.
overrides: callbacks.dashboard.enabled=false
settings:
  paper: {label: "`experiment=paper`, 30 epochs", overrides: experiment=paper, published: 0.25}
columns: {"Validation error, %": val/accuracy}
