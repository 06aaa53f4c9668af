best:
  _target_: capsnet.training.callbacks.BestCheckpoint
  dirpath: ${paths.run_dir}/checkpoints
  monitor: val/accuracy
  mode: null  # min or max. null follows the metric's name
last:
  _target_: capsnet.training.callbacks.LastCheckpoint
  dirpath: ${paths.run_dir}/checkpoints
  every_minutes: 3
dashboard:
  _target_: capsnet.analysis.dashboard.Dashboard
  run_dir: ${paths.run_dir}
  enabled: true  # false leaves TensorBoard its scalars, and writes no figures
  every_minutes: 10  # between the figures that TensorBoard gets during training
  max_images: 2000  # validation images behind the final figures
