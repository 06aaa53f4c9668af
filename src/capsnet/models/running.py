"""Running a model without training it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.models.output import Output


def like_weights(values: Tensor, model: nn.Module) -> Tensor:
    """`values` on the model's device and in its precision."""
    return values.to(next(model.parameters()))


def follow_task(model: Any, task: str) -> None:
    """Tell a model that ends in a softmax if it should end in a sigmoid. Capsules need neither."""
    model.multilabel = task == "multilabel"


def can_decode(model: nn.Module) -> bool:
    return hasattr(model, "decode") and getattr(model, "decoder", True) is not None


@torch.no_grad()
def infer(model: nn.Module, batches: Iterable[Tensor]) -> Output:
    """A model's output for all the batches of inputs, joined, in fp32 on the CPU."""
    scores, capsules = [], []
    for images in batches:
        output = model(like_weights(images, model))
        scores.append(output.scores.float().cpu())
        if getattr(output, "capsules", None) is not None:
            capsules.append(output.capsules.float().cpu())
    return Output(torch.cat(scores), torch.cat(capsules) if capsules else None)  # type: ignore[arg-type]
