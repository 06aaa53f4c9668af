# For masks: cross-entropy + (1 − Dice) + margin_weight · the capsules' margin loss.
_target_: capsnet.losses.DiceLoss
reconstruction_weight: 0
margin_weight: 0.1
