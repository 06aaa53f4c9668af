# The small model for any small pictures. Its norm keeps the capsules from saturating, and pooling
# in place of the wide primary kernel lets it generalise from a few hundred photos.
defaults:
  - capsnet_small
  - _self_

primary_pool: 4
primary_kernel: 3
primary_stride: 1
primary_norm: true
