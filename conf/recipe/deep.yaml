# @package _global_
# For any data. The files beside this one add the augmentation for theirs.
data:
  min_epoch_size: 6400
trainer:
  max_epochs: 34
