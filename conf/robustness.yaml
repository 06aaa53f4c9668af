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
max_images: null
batch_size: null
seed: 0
curves: [rotation, scale, shear, noise, blur, fgsm, pgd, detector]
epsilons: null
steps: 20
restarts: 2

hydra:
  run:
    dir: .  # no run folder
  job:
    name: robustness
  help:
    app_name: capsnet-robustness
    template: |
      Plot accuracy under affine change, noise, blur and attack, for one model or several.

        capsnet-robustness
        capsnet-robustness 'ckpt_path=[outputs/CAPSNET,outputs/CNN]' output=curves
        capsnet-robustness curves=pgd 'epsilons=[0.05,0.1]' restarts=9

      ckpt_path=   a checkpoint, a run folder or a list of them; by default the shipped MNIST model
      trust_code=  true lets the checkpoints run code from outside capsnet
      output=      the folder for the figures and their CSV files; by default figures
      format=      png, pdf, svg or a list like [png,pdf]; by default png
      device=      cpu, cuda, cuda:N or mps; by default cuda if there is one
      data=        any data set that capsnet-train takes, with the same keys; by default the one
                   that the first model was trained on, or mnist_sample for the shipped model
      split=       train, val, test or all; by default val
      max_images=  the most images to use, picked at random; by default 1000, and 200 for attacks
      batch_size=  lower it if memory runs out; by default the data's
      curves=      any of rotation, scale, shear, noise, blur, fgsm, pgd and detector; by default all
      epsilons=    how far an attack may move a pixel that runs from 0 to 1; by default up to 0.3
                   for small grey images, and up to 8/255 for others
      steps=       of each PGD run; by default 20
      restarts=    more PGD runs, each towards another wrong class; by default 2
      seed=        of the noise and the restarts; by default 0
