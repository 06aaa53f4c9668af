# The paper's model. The image shape and the number of classes come from the data.
_target_: capsnet.models.CapsNet
background: null  # subtracted from the images. null is the data's median colour: 0 for MNIST
stem_channels: 256
stem_kernel: 9
primary_types: 32
primary_dim: 8
primary_kernel: 9
primary_stride: 2
primary_relu: false
primary_scale: 1.0
primary_pool: 1  # the stride of a max-pool before the primary convolution. 1 is none
primary_norm: false  # true keeps the capsules from saturating, as on few classes of photos or scans
class_dim: 16
decoder: [512, 1024]
fast: true

# Initial weights. null follows the layer's size.
stem_std: null
primary_std: null
class_std: null
conv_bias: 0.0
truncate: false
