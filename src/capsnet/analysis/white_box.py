"""A model as an attacker sees it: scores that do not saturate, and their true gradient.

An attack on saturated scores fails, and the model then looks robust (Athalye, Carlini and Wagner,
"Obfuscated Gradients Give a False Sense of Security", 2018).
"""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from capsnet.models.output import Output
from capsnet.tasks.answers import are_right, best_classes

# Of each pixel, to check a gradient. EM routing bends within the first, and rounding can lose the
# second, so the better one counts.
NUDGES = 1e-3, 1e-4


class View(NamedTuple):
    output: Output
    right: Tensor  # [B]: whether the K highest scores are the K labels
    true: Tensor  # [B]: the log-odds of the label that is nearest to losing
    wrong: Tensor  # [B,J]: those of the other classes, and −∞ for the labels

    @property
    def lead(self) -> Tensor:
        """[B]: of the wrong classes. For a softmax it has the direction of cross-entropy."""
        return self.wrong.logsumexp(dim=1) - self.true


class WhiteBox:
    """A frozen copy of a model, whose routings let the gradient through every iteration."""

    def __init__(self, model: nn.Module) -> None:
        self.model: Any = deepcopy(model).eval().requires_grad_(False)
        module: Any
        for module in self.model.modules():
            if getattr(module, "detach", None) is True:  # which changes no score
                module.detach = False

    def __call__(self, images: Tensor, labels: Tensor) -> View:
        """For images [B,C,H,W] and labels [B,K] on the model's device."""
        with _Logits() as last:
            output = self.model(images)
        scores = output.scores.float()
        if not last.gave(scores):
            # A squashed length is |s|² / (1 + |s|²), so its log-odds undo the squash.
            odds = scores.clamp(1e-37, 1 - 1e-7).logit()
        else:
            odds = last.logits.float().reshape(scores.shape)
            if last.name == "softmax":  # whose logits count only against each other
                odds = odds - odds.scatter(1, labels, -math.inf).logsumexp(dim=1, keepdim=True)
        found = are_right(best_classes(scores, labels.shape[1]), labels)
        true = odds.gather(1, labels).amin(dim=1)
        return View(output, found.all(dim=1), true, odds.scatter(1, labels, -math.inf))

    @torch.no_grad()
    def mixes(self, images: Tensor) -> bool:
        """Whether an image's scores depend on its batch, as with `routing=shared`."""
        alone, together = (self.model(batch).scores[0] for batch in (images[:1], images))
        return not torch.allclose(alone, together, rtol=1e-3, atol=1e-6)

    @torch.no_grad()
    def fidelity(self, images: Tensor, labels: Tensor, generator: torch.Generator) -> float | None:
        """The change that a nudge along the gradient makes, over the change that it promises.

        The median image's is near 1 for a true gradient. None if the model gives no gradient.
        """
        # A flat background sits on a kink of every max pool.
        images = images.lerp(torch.rand(images.shape, generator=generator).to(images), 0.05)
        with torch.enable_grad():
            slope = gradient(self(images.requires_grad_(), labels).lead, images)
        if not slope.any():
            return None
        ratios = []
        for nudge in NUDGES:
            up, down = (self(images + by * slope.sign(), labels).lead for by in (nudge, -nudge))
            promised = 2 * nudge * slope.abs().flatten(1).sum(dim=1)
            ratios.append(float(((up - down) / promised).nan_to_num(0).cpu().median()))
        return min(ratios, key=lambda ratio: abs(ratio - 1))


def gradient(values: Tensor, images: Tensor) -> Tensor:
    """Of the sum of `values`. It is 0 where the model gives none."""
    if not values.requires_grad:
        return torch.zeros_like(images)
    return torch.autograd.grad(values.sum(), images, materialize_grads=True)[0].nan_to_num(0)


class _Logits(TorchFunctionMode):
    """Keeps the input of the last softmax or sigmoid. Once those round to 0 or 1, it is lost."""

    name = ""
    logits: Tensor
    result: Tensor

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and (name := getattr(func, "__name__", "")) in ("softmax", "sigmoid"):
            self.name, self.logits, self.result = name, args[0], result
        return result

    def gave(self, scores: Tensor) -> bool:
        return bool(self.name) and torch.equal(self.result.float().flatten(), scores.flatten())
