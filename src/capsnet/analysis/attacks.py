"""Adversarial images, in which no pixel moves by more than ε: white-box, towards any wrong answer.

FGSM is from Goodfellow, Shlens and Szegedy (2015), and PGD from Madry et al. (2018). Here PGD's
steps shrink from ε to 0, it leaves an image once it succeeds, and each restart aims at another
wrong class. The detector is from Qin et al., "Detecting and Diagnosing Adversarial Images with
Class-Conditional Capsule Reconstructions", 2020. Their attack on it alternates two steps, and
ours follows one sum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from capsnet.analysis.white_box import View, WhiteBox, gradient
from capsnet.models.output import Output
from capsnet.tasks.answers import best_classes

# From images and their view: what to raise [B], and which have succeeded [B].
Goal = Callable[[Tensor, View], tuple[Tensor, Tensor]]

HIDING = 10  # the weight of the log of the reconstruction error against the lead


def reconstruction_error(model: Any, images: Tensor, output: Output, objects: int) -> Tensor:
    """[B]: the distance from each image to what its winning capsules draw together."""
    winners = best_classes(output.scores, objects)
    drawn = model.decode(output.capsules, winners).sum(dim=1).clamp(max=1)
    return torch.linalg.vector_norm((drawn - images).flatten(1).float(), dim=1)


@dataclass
class Attack:
    """On one batch. Each method returns changed images. Where a search fails, `start` stays."""

    box: WhiteBox
    images: Tensor  # [B,C,H,W] in 0..1, on the model's device
    labels: Tensor  # [B,K]
    epsilon: float
    steps: int
    restarts: int
    generator: torch.Generator  # on the CPU, so that a seed means the same on every device

    @torch.enable_grad()
    def fgsm(self) -> Tensor:
        """One step that lowers the label's log-odds. An image that is already wrong stays."""
        view = self.box(images := self.images.clone().requires_grad_(), self.labels)
        step = self.epsilon * gradient(-view.true, images).sign()
        return self._bounded(self.images + step * view.right[:, None, None, None])

    def pgd(self, start: Tensor) -> Tensor:
        return self._search(start, lambda images, view: (view.lead, ~view.right))

    def evade(self, start: Tensor, threshold: float) -> Tensor:
        """PGD that also keeps the reconstruction error within the detector's threshold."""
        return self._search(start, partial(self._wrong_and_unseen, threshold))

    def _wrong_and_unseen(
        self, threshold: float, images: Tensor, view: View
    ) -> tuple[Tensor, Tensor]:
        error = reconstruction_error(self.box.model, images, view.output, self.labels.shape[1])
        fooled = ~view.right
        return view.lead - HIDING * error.log() * fooled, fooled & (error <= threshold)

    def _search(self, start: Tensor, goal: Goal) -> Tensor:
        tried, done = self._climb(start, goal, torch.zeros_like(self._clean.right), None)
        best = tried.where(done[:, None, None, None], start)
        rivals = self._clean.wrong.argsort(dim=1, descending=True)[:, : -self.labels.shape[1]]
        for restart in range(self.restarts if rivals.numel() else 0):
            noise = 2 * torch.rand(start.shape, generator=self.generator).to(start) - 1
            anywhere = self._bounded(self.images + self.epsilon * noise)
            fresh = best.where(done[:, None, None, None], anywhere)
            tried, done = self._climb(fresh, goal, done, rivals[:, restart % rivals.shape[1], None])
            best = tried.where(done[:, None, None, None], best)
        return best

    @torch.enable_grad()
    def _climb(
        self, start: Tensor, goal: Goal, done: Tensor, rival: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The images, and which have succeeded."""
        images, done = start.clone(), done.clone()
        for step in range(self.steps + 1):
            if done.all():
                break
            # Those that are done cost nothing more, unless the others' scores depend on them.
            rows = (~done | self._mixes).nonzero()[:, 0]
            view = self.box(moving := images[rows].requires_grad_(), self.labels[rows])
            if rival is not None:
                view = view._replace(wrong=view.wrong.gather(1, rival[rows]))
            height, done[rows] = goal(moving, view)
            if step < self.steps:
                size = self.epsilon * (1 + math.cos(math.pi * step / self.steps)) / 2
                going = ~done[rows]
                uphill = gradient(height * going, moving).sign() * going[:, None, None, None]
                images[rows] = moving.detach() + size * uphill
                images = self._bounded(images)
        return images, done

    def _bounded(self, images: Tensor) -> Tensor:
        return images.clamp(self.images - self.epsilon, self.images + self.epsilon).clamp(0, 1)

    @cached_property
    def _clean(self) -> View:
        return self.box(self.images, self.labels)

    @cached_property
    def _mixes(self) -> bool:
        return self.box.mixes(self.images)
