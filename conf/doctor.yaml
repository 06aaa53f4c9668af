defaults:
  - common
  - _self_

device: null
timeout: 180

hydra:
  run:
    dir: .  # no run folder
  job:
    name: doctor
  help:
    app_name: capsnet-doctor
    template: |
      Report versions and devices, and try each kind of device. Put the output in a bug report.

        capsnet-doctor

      device=   cpu, cuda or mps; by default every kind that torch finds
      timeout=  the seconds after which a short run counts as hanging; by default 180
