"""Capsule layers. They need only torch."""

from capsnet.layers.capsules import Capsules
from capsnet.layers.cell import CapsuleCell
from capsnet.layers.classes import ClassCapsules
from capsnet.layers.conv import ConvCapsules
from capsnet.layers.convolving import ConvBlock
from capsnet.layers.decoder import ClassIndependentDecoder, Decoder
from capsnet.layers.dense import DenseCapsules
from capsnet.layers.fast.agreement import recheck_fast_forms
from capsnet.layers.primary import PrimaryCapsules
from capsnet.layers.primary_poses import PrimaryPoses
from capsnet.layers.routing import (
    AttentionRouting,
    DynamicRouting,
    EMRouting,
    InvertedAttentionRouting,
    RandomRouting,
    SelfRouting,
    VBRouting,
)
from capsnet.layers.squash import exponential_squash, squash
from capsnet.layers.stack import CapsuleStack
from capsnet.layers.stem import Stem
from capsnet.layers.unrouted import UnroutedCapsules

__all__ = [
    "AttentionRouting",
    "CapsuleCell",
    "CapsuleStack",
    "Capsules",
    "ClassCapsules",
    "ClassIndependentDecoder",
    "ConvBlock",
    "ConvCapsules",
    "Decoder",
    "DenseCapsules",
    "DynamicRouting",
    "EMRouting",
    "InvertedAttentionRouting",
    "PrimaryCapsules",
    "PrimaryPoses",
    "RandomRouting",
    "SelfRouting",
    "Stem",
    "UnroutedCapsules",
    "VBRouting",
    "exponential_squash",
    "recheck_fast_forms",
    "squash",
]
