defaults:
  - common
  - _self_
  - data: null

ckpt_path: null
trust_code: false
device: auto
output: figures
format: png
split: val
max_images: 1000
seed: 0  # every data set has this key, though scoring draws nothing at random

hydra:
  run:
    dir: .  # no run folder
  job:
    name: robustness
  help:
    app_name: capsnet-robustness
    template: |
      Plot accuracy against rotation, scale and shear, for one model or several.

        capsnet-robustness
        capsnet-robustness 'ckpt_path=[outputs/CAPSNET,outputs/CNN]' output=curves

      ckpt_path=   a checkpoint, a run folder or a list of them; by default the shipped MNIST model
      trust_code=  true lets the checkpoints run code from outside capsnet
      output=      the folder for robustness.png and robustness.csv; by default figures
      format=      png, pdf, svg or a list like [png,pdf]; by default png
      device=      cpu, cuda, cuda:N or mps; by default cuda if there is one
      data=        any data set that capsnet-train takes, with the same keys; by default the one
                   that the first model was trained on, or mnist_sample for the shipped model
      split=       train, val, test or all; by default val
      max_images=  the most images to use, picked at random; by default 1000
