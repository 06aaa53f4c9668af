# Takes the place of train.yaml under resume=RUN. stored_run is that folder's .hydra/config.yaml.
defaults:
  - common
  - stored_run
  - _self_

trust_code: false  # true also runs classes from outside capsnet that the stored config names

hydra:
  run:
    dir: ${resume}
