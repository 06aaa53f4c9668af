# @package model.squash
# Efficient-CapsNet's: a length |s| becomes 1 - exp(-|s|).
_target_: capsnet.layers.exponential_squash
_partial_: true
