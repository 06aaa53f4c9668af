# experiment=photos on few photos, beside a frozen backbone. docs/results.md describes the folder.
overrides: experiment=photos data.path=hundred
settings:
  hundred_backbone:
    label: The preset
    overrides: model=backbone
  hundred_frozen_linear:
    label: A frozen backbone with a linear head
    overrides: model=backbone_linear finetune.frozen=true
as_error: false
