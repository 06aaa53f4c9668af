defaults:
  - common
  - _self_
  - data: null

ckpt_path: null
trust_code: false
device: auto
host: 127.0.0.1
port: 8017
allowed_hosts: []
split: val
max_images: 5000
seed: 0  # every data set has this key, though exploring takes nothing from it

hydra:
  run:
    dir: .  # no run folder
  job:
    name: explore
  help:
    app_name: capsnet-explore
    template: |
      Look inside a model in the browser: draw for it, watch its routing, and find its mistakes.

        capsnet-explore
        capsnet-explore ckpt_path=outputs/RUN
        capsnet-explore 'ckpt_path=[outputs/CAPSNET,outputs/CNN]'

      ckpt_path=      a checkpoint, a run folder or a list of two; by default the shipped MNIST
                      model, which is null in a list
      trust_code=     true lets the checkpoints run code from outside capsnet
      device=         cpu, cuda, cuda:N or mps; by default cuda if there is one
      port=           by default 8017; 0 takes any free one
      host=           the address to listen on; by default 127.0.0.1, for this machine alone
      allowed_hosts=  other names by which browsers reach the server, like [lab.example.org]
      data=           any data set that capsnet-train takes, with the same keys; by default the one
                      that the first model was trained on, or mnist_sample for the shipped model
      split=          train, val, test or all; by default val. null reads no data
      max_images=     the most images to use, picked at random; by default 5000
