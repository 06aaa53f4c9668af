# Weights & Biases. Needs the wandb extra, and `wandb login` unless it is offline.
wandb:
  _target_: lightning.pytorch.loggers.WandbLogger
  save_dir: ${paths.run_dir}
  project: capsnet
  name: null
  offline: false  # true sends nothing, until you run `wandb sync`
