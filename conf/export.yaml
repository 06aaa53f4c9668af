defaults:
  - common
  - _self_

ckpt_path: null
trust_code: false
output: capsnet.onnx

hydra:
  run:
    dir: .  # no run folder
  job:
    name: export
  help:
    app_name: capsnet-export
    template: |
      Write a model as one file to share, with none of this machine's paths: an ONNX graph that is
      checked against ONNX Runtime, or a checkpoint.

        capsnet-export ckpt_path=outputs/RUN output=model.onnx
        capsnet-export ckpt_path=outputs/RUN output=model.ckpt

      ckpt_path=   a checkpoint or a run folder; by default the shipped MNIST model
      trust_code=  true lets the checkpoint's model run code from outside capsnet
      output=      the .onnx or .ckpt file; by default capsnet.onnx

      The graph takes `images` and returns `scores` and `capsules`, at any batch size.
