# The three routed layers and matrix poses of Hinton, Sabour and Frosst (2018), on three convolutions.
defaults:
  - sequential
  - _self_

layers:
  - {kind: conv, channels: 32, kernel_size: 5, stride: 2}
  - {kind: conv, channels: 32}
  - {kind: conv, channels: 64, pool: 2}
  - {kind: primary, types: 4, dim: 16}
  - {kind: routed, types: 8, dim: 16, matrix: true, stride: 2}
  - {kind: routed, types: 8, dim: 16, matrix: true, padding: 0}
  - {kind: classes, dim: 16, matrix: true}
