sample_rate: ${data.sample_rate}
mels: 40  # the spectrogram's bands
channels: [64, 64, 64, 64]
kernels: [5, 5, 5, 5]
positions: 16  # the most that pooling leaves along an axis
dropout: 0.1
