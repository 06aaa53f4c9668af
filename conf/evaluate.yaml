defaults:
  - common
  - _self_
  - data: null

ckpt_path: null
trust_code: false
device: auto
split: auto
preparation: null
seed: 0  # every data set has this key, though scoring draws nothing at random

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}_evaluate
  job:
    name: evaluate
  help:
    app_name: capsnet-evaluate
    template: |
      Score a checkpoint: accuracy with its interval, macro-F1, balanced accuracy, AUROC, metrics by
      class, and the confusion matrix. For masks: Dice, IoU and HD95, by class and by case.

        capsnet-evaluate ckpt_path=outputs/RUN data=mnist_sample
        capsnet-evaluate data=folder data.path=scans

      ckpt_path=      a checkpoint or a run folder; by default the shipped MNIST model
      trust_code=     true lets the checkpoint's model run code from outside capsnet
      device=         cpu, cuda, cuda:N or mps; by default cuda if there is one
      data=           any data set that capsnet-train takes, with the same keys; by default the one
                      that the model was trained on
      split=          train, val, test or all. The default, auto, is test, but all of a new folder or
                      table that has no test split. Only train and all include images that the
                      model was trained on
      preparation=    for data=folder, handwriting or resize; by default the checkpoint's
      hydra.run.dir=  where the results go; by default a new folder under outputs/
