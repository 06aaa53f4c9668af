# @package _global_
# Words or other short sounds, with a spectrogram as the first layer. Add data.path=FOLDER.
defaults:
  - override /data: audio
  - override /model: array
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  batch_size: 32
  min_epoch_size: 6400
  balance: 0.3
  # Each training example gets its own random amount of each. 0.1 is up to 10%.
  slide: 0.03  # of the length, either way
  stretch: 0.15  # of time and so of pitch, for half the examples. Set it to 0 to tell notes apart
  noise: 0.2  # of the sound's standard deviation
optimizer:
  lr: 5e-3
trainer:
  max_epochs: 5
callbacks:
  best:
    monitor: val/loss  # steadier than the accuracy on a few voices
