# Any other argument of Lightning's Trainer can be added as +trainer.NAME=VALUE.
_target_: lightning.Trainer
default_root_dir: ${paths.run_dir}

accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
sync_batchnorm: false
deterministic: false
benchmark: null

max_epochs: 30
min_epochs: null
max_steps: -1
max_time: null
accumulate_grad_batches: 1
gradient_clip_val: null

overfit_batches: null
limit_train_batches: null
limit_val_batches: null
limit_test_batches: null
check_val_every_n_epoch: 1
val_check_interval: null
num_sanity_val_steps: 0

log_every_n_steps: 20
enable_progress_bar: true
enable_model_summary: false
fast_dev_run: false
detect_anomaly: false
profiler: null

use_distributed_sampler: false  # the data module divides each batch itself
