"""Making a model normalise its own input, so that every caller gives it the same."""

from typing import Any

import torch

from capsnet.errors import InputError

Normalize = tuple[Any, Any]  # a mean and a standard deviation, as in torchvision's `Normalize`


def normalize_inputs(model: Any, normalize: Normalize) -> None:
    """From now on, `model` first takes (images − mean) / std. Its `input_mean_std` holds those."""
    wrong = "normalize must be (mean, std), each a number or one for each channel, and no std 0."
    try:
        mean, std = torch.broadcast_tensors(
            *(torch.as_tensor(x).float().view(-1) for x in normalize)
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(wrong) from error
    if not std.all() or len(mean) not in (1, getattr(model, "image_shape", [len(mean)])[0]):
        raise InputError(wrong)
    if not hasattr(model, "input_mean_std"):
        model.register_forward_pre_hook(_normalize, with_kwargs=True)
    values = torch.stack([mean, std]).to(next(model.parameters()))
    model.register_buffer("input_mean_std", values, persistent=False)


def _normalize(model: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    (images,) = *args, *kwargs.values()
    mean, std = model.input_mean_std.view(2, -1, *[1] * (images.ndim - 2))
    return ((images - mean) / std,), {}
