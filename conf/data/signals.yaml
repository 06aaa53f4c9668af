# Your series: UCR's .tsv or .ts, a table, .npy, .npz or .mat, WFDB beats, or a folder of
# recordings for each class.
defaults:
  - arrays
  - _self_

axes: 1
window: null  # samples. null is the longest series, or 1024 for recordings of over 5,000
