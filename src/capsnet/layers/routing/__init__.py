"""Routing algorithms, one a file. Each maps votes [B,I,J,E] to output capsules.

Those are a tensor [B,J,E] if presence is a length, and otherwise `Capsules`. `contract.py` lists
what else a routing may ask its layer for.
"""

from capsnet.layers.routing.attention import AttentionRouting
from capsnet.layers.routing.dynamic import DynamicRouting, couple
from capsnet.layers.routing.em import EMRouting
from capsnet.layers.routing.inverted_attention import InvertedAttentionRouting
from capsnet.layers.routing.random import RandomRouting
from capsnet.layers.routing.self_routing import SelfRouting
from capsnet.layers.routing.vb import VBRouting

__all__ = [
    "AttentionRouting",
    "DynamicRouting",
    "EMRouting",
    "InvertedAttentionRouting",
    "RandomRouting",
    "SelfRouting",
    "VBRouting",
    "couple",
]
