# The keys that every data set has.
batch_size: 128  # the whole batch, shared by the devices
seed: ${seed}
task: null  # multiclass or multilabel. null follows the labels
balance: 0  # 1 draws all classes equally often, and 0.5 by the root of their sizes
min_epoch_size: 0  # an epoch goes through fewer images than this several times

# Each training image gets its own random amount of each, in either direction.
shift: 2  # pixels
rotate: 0  # degrees
stretch: 0  # along each axis: 0.1 is up to 10%
shear: 0
squeeze: 0  # pixels of width
unwarped: 0  # the share of images that skip rotate, stretch, shear and squeeze, which blur
erase: 0  # the side of a black square
brightness: 0  # added to pixels that run from 0 to 1
contrast: 0  # about the image's mean: 0.2 is up to 20%
saturation: 0  # of colour images: 0.2 is up to 20%
hue: 0  # as a fraction of the colour circle, up to 0.5
flip: false  # left to right, for half the images
flip_vertical: false
fill: null  # what moves into the frame: 0, 1 or [0.5,0.4,0.3]. null is the colour of the images' edges
keep_in_frame: false  # shift no further than the image's empty margin
normal: false  # draw the amounts from a normal distribution, not a uniform one
