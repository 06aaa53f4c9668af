# Trains on mnist_placed, and tests on digits that are also rotated, stretched and sheared.
defaults:
  - mnist_placed
  - _self_

_target_: capsnet.data.AffNISTStyleDataModule
