# Your images and masks: images/ beside masks/ or labels/, or nnU-Net's imagesTr/ and labelsTr/.
_target_: capsnet.data.SegmentationDataModule
path: null
background: null  # its value in the masks, like 255 or "#ff0000". null is 0, or else the commonest

# These follow from the training cases. The first two take one number, or one for each axis.
patch: null  # pixels
spacing: null  # millimetres, to which volumes are resampled. For pictures, 2 halves each side
normalize: null  # case or dataset. null is dataset for CT, and case for all else

batch_size: 4
seed: ${seed}
min_epoch_size: 1000  # patches
foreground: 0.33  # the fraction of patches that are placed on a class

# Each patch gets its own random amount of each, in either direction.
flip: null  # true, false or axes like [0]. null is true for one class, and false for several
shift: 2  # pixels by which a patch may overhang its case
rotate: 15  # degrees
stretch: 0.15  # along each axis: 0.1 is up to 10%
brightness: 0.2  # in standard deviations
gain: 0.25  # about each channel's mean
noise: 0.1  # of each channel's standard deviation

val_fraction: 0.1
test_fraction: 0.15
# What stays in one split. null is copies, a patient's subfolder, and names like case07_slice12.
# It may be a pattern for the files' names, copies or false.
groups: null
folds: null  # for cross-validation: 5, with -m data.fold=0,1,2,3,4
fold: 0
