# A hundred small pictures of discs and squares with their masks, which are drawn on first use.
defaults:
  - segmentation
  - _self_

_target_: capsnet.data.ShapesDataModule
data_dir: ${paths.data_dir}
flip: true
