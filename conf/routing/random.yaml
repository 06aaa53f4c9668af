# @package model.routing
# A control: random couplings, which owe nothing to the votes.
_target_: capsnet.layers.RandomRouting
std: 0.5
