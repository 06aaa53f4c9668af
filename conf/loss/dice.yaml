# For masks: cross-entropy + (1 − soft Dice) + margin_weight · the capsules' margin loss.
# The first two take a pixel's scores divided by their sum.
_target_: capsnet.losses.DiceLoss
margin_weight: 0.1
# Of a foreground pixel in the cross-entropy. Dice is highest if a pixel counts as foreground
# before that is more likely than not.
miss_weight: 2
