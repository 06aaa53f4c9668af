# A hundred small pictures of discs and squares with their masks, which are drawn on first use.
defaults:
  - segmentation
  - _self_

_target_: capsnet.data.ShapesDataModule
path: ${paths.data_dir}/shapes
flip: true
