# What python src/train.py runs. capsnet/training/train.py turns it into objects.
defaults:
  - common
  - _self_
  - loss: capsule  # a routing may choose another, and a model may choose both
  - routing: dynamic
  - squash: null
  - optimizer: adam
  - model: capsnet
  - data: mnist  # after the model, or Hydra could not choose the model's trunk by it
  - schedule: exponential
  - trainer: default
  - callbacks: default
  - logger: tensorboard
  - recipe: none
  - optional recipe@_global_: ${recipe}_on_${data}
  - experiment: null
  - hparams_search: null

seed: 0
resume: null  # a run folder to continue, with its own config
ckpt_path: null  # a last.ckpt to continue in a new folder, with this config
init_from: null  # a run folder, a checkpoint or shipped: a new run starts from the weights that fit
finetune: null  # a model with a backbone fills this in
test: true  # false leaves the test set unseen, as while tuning
compile: false  # true, or a mode of torch.compile such as reduce-overhead
tf32: null  # on NVIDIA GPUs, true is faster and false is exact. null leaves it to torch

module:
  _target_: capsnet.training.CapsuleModule  # or a subclass of it

hydra:
  job:
    name: train
  callbacks:
    outcome:
      _target_: capsnet.cli.sweep.SweepOutcome
  help:
    app_name: capsnet-train
    header: "Train a capsule network, then test its best checkpoint. Try: experiment=demo"
