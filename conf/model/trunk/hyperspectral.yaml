channels: [48, 64, 64]
kernels: [1, 3, 3]  # the first mixes each pixel's bands
positions: 5  # the most that pooling leaves along an axis
dropout: 0.1
