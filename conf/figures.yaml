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
example_class: null
max_images: 5000
seed: 0  # every data set has this key, though drawing takes nothing from it

hydra:
  run:
    dir: .  # no run folder
  job:
    name: figures
  help:
    app_name: capsnet-figures
    template: |
      Draw a model's figures.

        capsnet-figures
        capsnet-figures ckpt_path=outputs/RUN output=pictures example_class=7

      ckpt_path=      a checkpoint or a run folder; by default the shipped MNIST model
      trust_code=     true lets the checkpoint run code from outside capsnet
      output=         the folder to write to; by default figures
      format=         png, pdf, svg or a list like [png,pdf]; by default png
      device=         cpu, cuda, cuda:N or mps; by default cuda if there is one
      data=           any data set that capsnet-train takes, with the same keys; by default the one
                      that the model was trained on, or the bundled digits for the shipped model
      split=          train, val, test or all; by default val
      example_class=  the class of the image that is perturbed and whose routing is mapped
      max_images=     the most images to use, picked at random; by default 5000
