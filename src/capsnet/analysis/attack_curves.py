"""Accuracy under attack at each ε, and how many of the attacks the reconstruction gives away."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from capsnet.analysis.attacks import Attack, reconstruction_error
from capsnet.analysis.robustness import Curves
from capsnet.analysis.routing import fraction
from capsnet.analysis.white_box import WhiteBox
from capsnet.data import Split
from capsnet.models.running import like_weights

DIGIT_EPSILONS = [0.05, 0.1, 0.15, 0.2, 0.3]
PHOTO_EPSILONS = [levels / 255 for levels in (0.5, 1, 2, 4, 8)]


def usual_epsilons(image_shape: Sequence[int]) -> list[float]:
    """Papers go up to 0.3 on MNIST, and up to 8/255 on photos."""
    channels, *sides = image_shape
    return DIGIT_EPSILONS if channels == 1 and max(sides) <= 48 else PHOTO_EPSILONS


class Detection(NamedTuple):
    attack: str  # fgsm, pgd, or adaptive, which knows the detector
    epsilon: float
    success: float  # the share of the images that were right and are now wrong
    undetected: float  # the share that are also within the threshold
    false_alarms: float  # the share of all the clean images that are beyond it
    threshold: float


@dataclass
class Attacker:
    """Of one model. Only one batch of images is on its device at a time."""

    model: nn.Module
    batch_size: int = 128
    steps: int = 20
    restarts: int = 2
    seed: int = 0

    def __post_init__(self) -> None:
        self.box = WhiteBox(self.model)

    def fidelity(self, split: Split) -> float | None:
        """That of `WhiteBox`, on a few of the images."""
        generator = torch.Generator().manual_seed(self.seed)
        return self.box.fidelity(*next(self._batches(split[:16])), generator)

    def threshold(self, clean: Split) -> float:
        """The reconstruction error that 5% of these images exceed."""
        errors = [self._judge(*batch, detect=True)[1] for batch in self._batches(clean)]
        return float(torch.cat(errors).quantile(0.95))

    def curves(
        self,
        split: Split,
        epsilons: Sequence[float],
        names: Collection[str] = ("fgsm", "pgd"),
        threshold: float | None = None,
    ) -> tuple[Curves, list[Detection]]:
        """The accuracy under the named attacks from ε = 0 up, and what a threshold detects."""
        detect, epsilons = threshold is not None, sorted({*map(float, epsilons)} - {0})
        judged = defaultdict(list)
        total = len(split) * len(epsilons)
        with tqdm(desc="Attacking", total=total, leave=False, disable=None) as bar:
            for number, (images, labels) in enumerate(self._batches(split)):
                judged["clean", 0.0].append(self._judge(images, labels, detect))
                for epsilon in epsilons:
                    effort = self.steps, self.restarts
                    draws = torch.Generator().manual_seed(self.seed + number)
                    attack = Attack(self.box, images, labels, epsilon, *effort, draws)
                    # Each goes on from the one before, and so cannot be weaker.
                    found = {"fgsm": attack.fgsm()}
                    if detect or "pgd" in names:
                        found["pgd"] = attack.pgd(found["fgsm"])
                    if threshold is not None:
                        found["adaptive"] = attack.evade(found["pgd"], threshold)
                    for name, changed in found.items():
                        judged[name, epsilon].append(self._judge(changed, labels, detect))
                    bar.update(len(images))

        joined = {key: [*map(torch.cat, zip(*parts, strict=True))] for key, parts in judged.items()}
        was_right, clean_errors = joined.pop(("clean", 0.0))
        curves: Curves = {name: {0.0: fraction(was_right)} for name in names}
        detections = []
        for (name, epsilon), (right, errors) in joined.items():
            if name in names:
                curves[name][epsilon] = fraction(right)
            if threshold is not None and was_right.any():
                fooled, unseen = ~right[was_right], errors[was_right] <= threshold
                shares = (
                    fraction(fooled),
                    fraction(fooled & unseen),
                    fraction(clean_errors > threshold),
                )
                detections.append(Detection(name, epsilon, *shares, threshold))
        return curves, detections

    def _batches(self, split: Split) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(split), self.batch_size):
            part = split[start : start + self.batch_size]
            images = like_weights(part.images / 255, self.model)
            yield images, part.labels.view(len(part), -1).to(images.device)

    @torch.no_grad()
    def _judge(self, images: Tensor, labels: Tensor, detect: bool) -> tuple[Tensor, Tensor]:
        """Which of a whole batch are right, and if wanted their reconstruction errors."""
        view, errors = self.box(images, labels), torch.zeros(len(images))
        if detect:
            errors = reconstruction_error(self.box.model, images, view.output, labels.shape[1])
        return view.right.cpu(), errors.cpu()
