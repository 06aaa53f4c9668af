# Your WAV or FLAC files, at any rates and lengths: a folder for each class, or a table of labels.
defaults:
  - signals
  - _self_

_target_: capsnet.data.SoundDataModule
sample_rate: 16000
window: null  # samples. null is the longest clip, or 2 s for recordings of over 4 s
