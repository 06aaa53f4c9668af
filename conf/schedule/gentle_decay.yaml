# The homogeneous capsules': 0.98 for each MNIST epoch at a batch of 120.
defaults:
  - exponential
  - _self_

rate: 0.98
every: 458
