# Seven convolutions and shared transformations, for overlapping digits.
defaults:
  - sequential
  - _self_

layers:
  - {kind: conv, channels: 16, kernel_size: 5, padding: 0, pool: 2}
  - {kind: conv, channels: 32}
  - {kind: conv, channels: 64, pool: 2}
  - {kind: conv, channels: 64}
  - {kind: conv, channels: 64}
  - {kind: conv, channels: 128, pool: 2}
  - {kind: conv, channels: 128}
  - {kind: primary, types: 8, dim: 16, kernel_size: 1}
  - {kind: classes, dim: 16, coordinates: 0}
