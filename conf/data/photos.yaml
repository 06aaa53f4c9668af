# Your photos, laid out as for data=folder. They keep their proportions, and may be many.
defaults:
  - folder
  - _self_

_target_: capsnet.data.PhotoDataModule
image_size: 160  # or [120,160]
channels: 3
fit: crop  # the centre. pad keeps the whole photo between borders of data.fill. Or stretch
stream: null  # true reads from disk in every epoch. null does so above 2 GB
num_workers: null  # processes that read. null is up to 8 when streaming

batch_size: 32
shift: 0
crop: 0.4  # the smallest area of a random resized crop. 1 turns cropping off
flip: true
