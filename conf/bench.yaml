defaults:
  - common
  - _self_
  - loss: capsule
  - routing: dynamic
  - squash: null
  - model: capsnet

output: outputs/bench.json
batch_size: 128
image_shape: [1, 28, 28]
classes: 10
device: cpu
bf16: false
threads: null
repeats: 9
scaling: 10
conv_capsules: [32, 16, 16, 8, 8]

hydra:
  run:
    dir: .  # no run folder
  job:
    name: bench
  help:
    app_name: capsnet-bench
    template: |
      Time the fast path beside the plain one: training, inference, latency and peak memory.

        capsnet-bench output=bench.json
        capsnet-bench model=capsnet_small batch_size=64 scaling=null
        capsnet-bench model=matrix batch_size=64 image_shape=[2,32,32] classes=5

      output=       the .json file for every measurement; by default outputs/bench.json
      model=        capsnet, capsnet_small, matrix or matrix_large, with the keys that
                    capsnet-train takes, routing= and loss= among them
      batch_size=   by default 128
      image_shape=  by default [1,28,28]; the images are random
      classes=      by default 10
      device=       cpu, the default, or cuda
      bf16=         true runs both paths under bf16 autocast
      threads=      by default torch's own choice
      repeats=      timings behind each median; by default 9
      scaling=      also train at this many times the batch and the input capsules; by default 10,
                    which needs about 3 GB for the paper's model. null skips it
      conv_capsules=  also time one ConvCapsules layer on an input of this shape, which is
                    [batch,*sides,types,dim]; by default [32,16,16,8,8]. null skips it
