channels: [32, 64, 64, 64]
kernels: [9, 7, 5, 5]
positions: 16  # the most that pooling leaves along an axis
dropout: 0.1
