# The paper's capsules and routing, on three convolutions with batch norm in place of its one.
_target_: capsnet.models.DeepStemCapsNet
background: null  # subtracted from the images. null is the data's median colour: 0 for MNIST
channels: [32, 64, 64]
kernels: [5, 3, 4]
strides: [2, 1, 1]
primary_types: 16
primary_dim: 8
primary_kernel: 3
primary_stride: 2
class_dim: 16
decoder: [128, 256]
class_std: null  # of the initial class weights. null is 0.05, unless the routing has its own
fast: true
