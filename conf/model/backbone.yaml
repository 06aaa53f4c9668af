# @package _global_
# Capsules on a pretrained network. experiment=photos adds the data and the schedule.
model:
  _target_: capsnet.models.BackboneCapsNet
  backbone: resnet18  # any architecture of timm
  dropout: 0.0
  primary_types: 8
  primary_dim: 16
  class_dim: 16
  decoder: [128, 256]  # built only for a loss with a reconstruction weight
  fast: true
loss:
  reconstruction_weight: 0  # it multiplies a sum over pixels: 5e-6 at 160 px is the paper's share
finetune:
  _target_: capsnet.training.callbacks.Finetune
  pretrained: true  # false, or a file of weights
  frozen: false  # true trains the head alone
  frozen_epochs: 0  # or for so many epochs
  frozen_stages: 3  # never trained, from the input up. A ResNet has a stem and four stages
  lr_factor: null  # the backbone's fraction of optimizer.lr. null is 0.3 for resnet18, mostly 0.01
