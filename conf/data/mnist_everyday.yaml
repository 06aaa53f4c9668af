# mnist_continental with printed digits. In training, some images get a second digit.
defaults:
  - mnist
  - _self_

_target_: capsnet.data.EverydayMNISTDataModule
