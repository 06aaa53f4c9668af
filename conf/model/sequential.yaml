# A list of layers, each sized from the one before. docs/deep.md has the kinds and their keys.
_target_: capsnet.models.SequentialCapsNet
layers:
  - {kind: conv, channels: 32, kernel_size: 5, stride: 2}
  - {kind: primary, types: 4, dim: 8, stride: 2}
  - {kind: routed, types: 8, dim: 8, stride: 2}
  - {kind: classes, dim: 16}
decoder: [128, 256]
fast: true
