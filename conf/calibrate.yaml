defaults:
  - common
  - _self_
  - data: null

ckpt_path: null
trust_code: false
device: auto
split: val
output: calibrated.ckpt
seed: 0  # every data set has this key, though calibrating draws nothing at random

hydra:
  run:
    dir: .  # no run folder
  job:
    name: calibrate
  help:
    app_name: capsnet-calibrate
    template: |
      Write a copy of a checkpoint whose probabilities fit some labelled images. Training does this
      itself, so it is for checkpoints from capsnet.save or an earlier release, and for new data.

        capsnet-calibrate ckpt_path=outputs/RUN
        capsnet-calibrate data=folder data.path=scans split=all output=for_scans.ckpt

      ckpt_path=   a checkpoint or a run folder; by default the shipped MNIST model
      trust_code=  true lets the checkpoint's model run code from outside capsnet
      device=      cpu, cuda, cuda:N or mps; by default cuda if there is one
      data=        any data set that capsnet-train takes, with the same keys; by default the one
                   that the model was trained on
      split=       val, or all of a data set that the model has not met; by default val
      output=      the new .ckpt file; by default calibrated.ckpt
