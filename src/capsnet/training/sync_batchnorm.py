"""`trainer.sync_batchnorm=true`: batch norm over the images of all devices."""

import sys
from typing import Any

from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import nn

from capsnet.core.internals import batch_norms
from capsnet.errors import InputError


class SyncInPlace(TorchSyncBatchNorm):
    """Gives each batch norm a synchronising forward pass during a fit, and changes nothing else.

    Lightning's plugin builds new layers, before the fit and again after it. Those lack what a
    subclass adds, such as the activation inside timm's norms, and the second ones forget `eval()`.
    """

    def __init__(self) -> None:
        self.kinds: dict[Any, type] = {}  # each changed layer's own class

    def apply(self, model: nn.Module) -> nn.Module:
        for layer, synced in synced_kinds(model).items():
            self.kinds[layer] = kind = type(layer)
            layer.__class__ = type(f"Sync{kind.__name__}", (synced, kind), {"process_group": None})
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        while self.kinds:
            layer, kind = self.kinds.popitem()
            layer.__class__ = kind
        return model


def synced_kinds(model: nn.Module) -> dict[nn.Module, type]:
    """For each batch norm that keeps to one device, the class that does its work across them."""
    known: dict[object, type] = {nn.BatchNorm2d.forward: nn.SyncBatchNorm}  # 1d and 3d share it
    if timm := sys.modules.get("timm.layers"):  # or the model has none of its layers
        known[timm.BatchNormAct2d.forward] = timm.SyncBatchNormAct
    layers = [each for each in batch_norms(model) if not isinstance(each, nn.SyncBatchNorm)]
    for kind in (type(each) for each in layers):
        if kind.forward not in known:
            raise InputError(
                f"trainer.sync_batchnorm would lose {kind.__name__}.forward. Derive that class "
                "from nn.SyncBatchNorm, or keep a plain batch norm inside a module of your own."
            )
    return {each: known[type(each).forward] for each in layers}
