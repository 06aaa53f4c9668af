"""Routing algorithms, one a file. Each maps votes [B,I,J,E] to capsules [B,J,E]."""

from capsnet.layers.routing.attention import AttentionRouting
from capsnet.layers.routing.dynamic import DynamicRouting, couple

__all__ = ["AttentionRouting", "DynamicRouting", "couple"]
