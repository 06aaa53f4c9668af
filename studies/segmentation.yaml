# The segmentation models. docs/segmentation.md describes the data.
# A step of SegCaps takes over twice as long, so it gets about the same time in fewer epochs.
overrides: experiment=segmentation
settings:
  hippocampus: {label: "Hippocampus, `ucaps`", overrides: data.path=hippocampus, published: 84.8}
  hippocampus_segcaps:
    label: Hippocampus, `segcaps`
    overrides: data.path=hippocampus model=segcaps trainer.max_epochs=2
  hippocampus_unet: {label: "Hippocampus, `unet`", overrides: data.path=hippocampus model=unet}
  isbi: {label: "ISBI 2012, `ucaps`", overrides: data.path=isbi2012 data.background=255}
  isbi_segcaps:
    label: ISBI 2012, `segcaps`
    overrides: data.path=isbi2012 data.background=255 model=segcaps trainer.max_epochs=2
  isbi_unet:
    label: ISBI 2012, `unet`
    overrides: data.path=isbi2012 data.background=255 model=unet
metric: test/dice
as_error: false
columns: {"IoU, %": test/iou, HD95: test/hd95}
claims:
  - text: UCaps beats a U-Net of its size [on the hippocampus](segmentation.md#results)
    better: hippocampus
    than: hippocampus_unet
  - {text: The same on cell membranes, better: isbi, than: isbi_unet}
