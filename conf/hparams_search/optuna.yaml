# @package _global_
# Needs the optuna extra. Searches on a validation metric, and leaves the test set unseen.
defaults:
  - override /hydra/sweeper: optuna

test: false

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a failed trial does not end the search
    sampler:
      seed: 0
    params:
      optimizer.lr: tag(log, interval(3e-4, 1e-2))
      loss.reconstruction_weight: tag(log, interval(1e-4, 1e-2))
