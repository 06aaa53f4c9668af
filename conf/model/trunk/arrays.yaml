channels: [16, 32, 64, 64, 64]
kernels: [5, 3, 3, 3, 3]
positions: 7  # the most that pooling leaves along an axis
dropout: 0.0
