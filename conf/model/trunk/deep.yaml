# The layers of experiment=deep. Its twin, model=linear_head, has the convolutions alone.
layers:
  - {kind: conv, channels: 32, pool: 2}
  - {kind: conv, channels: 64}
  - {kind: conv, channels: 64, pool: 2}
  - {kind: conv, channels: 128}
  - {kind: conv, channels: 128}
  - {kind: conv, channels: 256, pool: 2}
  - {kind: conv, channels: 256}
  - {kind: primary, types: 8, dim: 16, kernel_size: 1}
  - {kind: routed, types: 8, dim: 16, stride: 2}
  - {kind: classes, dim: 16, coordinates: 0}
