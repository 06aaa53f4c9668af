"""Capsule layers. They need only torch."""

from capsnet.layers.decoder import Decoder
from capsnet.layers.dense import DenseCapsules
from capsnet.layers.fast.agreement import recheck_fast_forms
from capsnet.layers.primary import PrimaryCapsules
from capsnet.layers.routing.attention import AttentionRouting
from capsnet.layers.routing.dynamic import DynamicRouting
from capsnet.layers.squash import exponential_squash, squash
from capsnet.layers.stem import Stem

__all__ = [
    "AttentionRouting",
    "Decoder",
    "DenseCapsules",
    "DynamicRouting",
    "PrimaryCapsules",
    "Stem",
    "exponential_squash",
    "recheck_fast_forms",
    "squash",
]
