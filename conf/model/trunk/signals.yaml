channels: [32, 64, 64, 64]
kernels: [15, 7, 5, 5]
positions: 16  # the most that pooling leaves along an axis
dropout: 0.3
rescaled: true  # also each series at its own scale, and its slope, so that faint ones count
