# Your arrays of floats, such as pictures of many bands and volumes: x and y in an .npz or .mat, or
# a folder of .npy or TIFF files for each class.
_target_: capsnet.data.ArrayDataModule
path: null
axes: 2  # 3 for volumes
channels: null  # null takes an example's odd or shorter end for its channels

batch_size: 64
seed: ${seed}
task: null  # multiclass or multilabel. null follows the labels
balance: 0  # 1 draws all classes equally often, and 0.5 by the root of their sizes
min_epoch_size: 0  # an epoch goes through fewer examples than this several times
shift: 0

val_fraction: 0.1
test_fraction: 0.15
# What stays in one split. null is copies, a recording, a column such as subject, and a class's
# subfolders. It may be another column, a pattern for the files' names, copies or false.
groups: null
folds: null  # for cross-validation: 5, with -m data.fold=0,1,2,3,4
fold: 0

# Needed only where the files are ambiguous, and a message then says so.
label_file: null
label_column: null  # a name, first or last
encoding: null
keep_classes: []
