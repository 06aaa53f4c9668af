# Your pictures: a folder for each class, with or without train/, val/ and test/ above them,
# or pictures with a CSV or Excel file of their labels.
defaults:
  - base
  - _self_

_target_: capsnet.data.FolderDataModule
path: null
image_size: null  # 64 or [24,48]. null keeps a shared size of 17 to 48 px, and is 32 otherwise
channels: null  # 1 or 3. null follows the images

# The fraction of each class to hold out, if that split is missing.
val_fraction: 0.1
test_fraction: 0.15
# What stays in one split. null is copies, augmented copies and a class's subfolders. A column or a
# pattern for the files' names replaces the last two. copies keeps the first, and false none.
groups: null
folds: null  # for cross-validation: 5, with -m data.fold=0,1,2,3,4
fold: 0

# Needed only where the files are ambiguous, and a message then says so.
pixel_range: null  # black and white: [0,4095] or [-1,1]
label_file: null  # labels.csv, or [train.csv,test.csv]
label_column: null  # a name, first or last
encoding: null  # of a CSV file that is neither Unicode nor Windows-1252: cp1251
keep_classes: []  # labels and folders that are classes, but look like none: ["None",".22"]
