"""Training: the LightningModule, its callbacks, and what builds and launches a run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsnet.training.module import CapsuleModule

__all__ = ["CapsuleModule"]


def __getattr__(name: str) -> object:
    # At first use, since --help, sweeps and reports import `launch` and need no torch.
    if name == "CapsuleModule":
        from capsnet.training.module import CapsuleModule

        return CapsuleModule
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
