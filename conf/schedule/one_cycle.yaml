_target_: capsnet.training.schedules.one_cycle
_partial_: true
warmup: 0.2  # the fraction of the run before optimizer.lr is reached
