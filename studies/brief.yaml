# Presets whose full recipes take a day on a CPU, once and briefly.
seeds: [0]
settings:
  homogeneous:
    label: Homogeneous capsules on MNIST
    overrides: experiment=homogeneous schedule=short_warmup callbacks.ema.decay=0.99 trainer.max_epochs=3
    published: 99.83
  cifar10:
    label: The 2017 model on CIFAR-10
    overrides: >-
      experiment=cifar10 data=table data.path=cifar10.npz
      data.trim=0 data.image_size=24 data.shift=3 trainer.max_epochs=8
    published: 89.4
  svhn:
    label: The 2017 model for SVHN, on CIFAR-10
    overrides: experiment=svhn data=table data.path=cifar10.npz trainer.max_epochs=2
  deepcaps:
    label: DeepCaps on CIFAR-10
    overrides: >-
      experiment=deep model=deepcaps data=table data.path=cifar10.npz data.flip=true
      optimizer.lr=2e-3 trainer.max_epochs=4
    published: 92.74
columns: {Epochs: train/epochs, Seconds on one core: train/seconds}
as_error: false
