# The keys that every data set has.
batch_size: 128  # the whole batch, shared by the devices
seed: ${seed}

# Each training image gets its own random amount of each, in either direction.
shift: 2  # pixels
rotate: 0  # degrees
stretch: 0  # along each axis: 0.1 is up to 10%
shear: 0
squeeze: 0  # pixels of width
erase: 0  # the side of a black square
brightness: 0  # added to pixels that run from 0 to 1
contrast: 0  # about the image's mean: 0.2 is up to 20%
keep_in_frame: false  # shift no further than the image's black margin
normal: false  # draw the amounts from a normal distribution, not a uniform one
