# model=linear_head on photos is model=backbone_linear.
model:
  _target_: capsnet.models.BackboneLinear
  backbone: resnet18  # any architecture of timm
  dropout: 0.0
finetune:
  _target_: capsnet.training.callbacks.Finetune
  pretrained: true  # false, or a file of weights
  frozen: false  # true trains the head alone
  frozen_epochs: 0  # or for so many epochs
  frozen_stages: 3  # never trained, from the input up. A ResNet has a stem and four stages
  lr_factor: null  # the backbone's fraction of optimizer.lr. null is 0.3 for resnet18, mostly 0.01
