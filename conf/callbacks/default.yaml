# Every callback of a run, in the order in which Lightning calls them. Yours come after the
# dashboard, since Lightning calls those that save last. A run needs signals, stopwatch,
# record, resume and last; callbacks.NAME=null removes any other.
signals:  # notes Ctrl-C and SIGTERM, on which `last` saves and stops
  _target_: capsnet.training.callbacks.StopSignals
stopwatch:  # train/seconds and train/images_per_second
  _target_: capsnet.training.callbacks.Stopwatch
record:  # writes the config, split.csv and run.json, and the best weights' metrics.json and card
  _target_: capsnet.training.callbacks.RunRecord
  run_dir: ${paths.run_dir}
finetune: ${finetune}  # freezes and slows a backbone. null, unless the model's config sets it
resume:  # makes a resumed run go on exactly where it stopped
  _target_: capsnet.training.callbacks.ExactResume
seeding:  # dropout follows from the seed and the step
  _target_: capsnet.training.callbacks.SeedEachStep
  seed: ${seed}
health:  # ends the run at a NaN, and warns of saturated or dead capsules
  _target_: capsnet.training.callbacks.HealthCheck
progress_bar:  # in a terminal, unless you add another bar
  _target_: lightning.pytorch.callbacks.TQDMProgressBar
epoch_lines:  # prints each validation's accuracy and loss
  _target_: capsnet.training.callbacks.EpochLines
dashboard:  # routing health and figures, for the loggers and for figures/
  _target_: capsnet.analysis.dashboard.Dashboard
  run_dir: ${paths.run_dir}
  enabled: true  # false leaves the loggers their scalars, and writes no figures
  every_minutes: 10  # between the figures that the loggers get during training
  max_images: 2000  # validation images behind the final figures
best:  # checkpoints/best.ckpt, which is tested
  _target_: capsnet.training.callbacks.BestCheckpoint
  dirpath: ${paths.run_dir}/checkpoints
  monitor: null  # val/accuracy. For multi-label val/macro_f1, and for masks val/dice
  mode: null  # min or max. null follows the metric's name
final_validation:  # validates the last steps, if the run ends between two validations
  _target_: capsnet.training.callbacks.FinalValidation
last:  # checkpoints/last.ckpt, from which resume= goes on
  _target_: capsnet.training.callbacks.LastCheckpoint
  dirpath: ${paths.run_dir}/checkpoints
  every_minutes: 3
