# Every position votes by the same transformations (Gu and Tresp, 2020), on four convolutions.
defaults:
  - sequential
  - _self_

layers:
  - {kind: conv, channels: 32, kernel_size: 5, stride: 2}
  - {kind: conv, channels: 32, pool: 2}
  - {kind: conv, channels: 64, pool: 2}
  - {kind: conv, channels: 64}
  - {kind: primary, types: 4, dim: 16, kernel_size: 1}
  - {kind: classes, dim: 16, coordinates: 0}
