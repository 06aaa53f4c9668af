# Your scene: a cube and a map of labels, in which 0 is unlabelled, as .mat, .npy or TIFF.
_target_: capsnet.data.SceneDataModule
path: null
label_file: null  # the map, if several fit the cube
patch: 7  # the side of the square around a pixel, and the margin between the splits

# Regions are held out, and then lose some of their pixels to the margin.
val_fraction: 0.1
test_fraction: 0.35
folds: null  # for cross-validation: 5, with -m data.fold=0,1,2,3,4
fold: 0
random_split: null  # 0.15 trains and validates on that share of the pixels, as papers do. It leaks

batch_size: 64
seed: ${seed}
balance: 0  # 1 draws all classes equally often, and 0.5 by the root of their sizes
min_epoch_size: 0  # an epoch goes through fewer patches than this several times
shift: 0
