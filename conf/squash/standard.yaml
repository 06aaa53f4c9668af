# @package model.squash
# Equation 1: a length |s| becomes |s|² / (1 + |s|²).
_target_: capsnet.layers.squash
_partial_: true
