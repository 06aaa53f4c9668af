# Your table: a CSV or Excel file with an image a row, or an .npz in Keras's or MedMNIST's layout.
defaults:
  - folder
  - _self_

_target_: capsnet.data.TableDataModule

# Needed only where the file is ambiguous, and a message then says so. So are folder.yaml's
# pixel_range, label_column, encoding and keep_classes.
shape: null  # of one stored image: [20,30], [28,28,3] or [3,32,32]
