"""A model that is being explored, and what it has to show."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from capsnet.analysis.observations import Observations, is_photo
from capsnet.analysis.robustness import change
from capsnet.analysis.tracing import Trace, traces
from capsnet.data.readers.pictures import InMemory
from capsnet.data.transforms import shift, to_bytes
from capsnet.errors import InputError
from capsnet.explorer.examples import Examples
from capsnet.inference.preparation import Preparation
from capsnet.models.running import can_decode, infer
from capsnet.runs.checkpoint import Description
from capsnet.tasks.metrics import best_classes


@dataclass(eq=False)
class Subject:
    name: str
    model: nn.Module  # in eval mode
    description: Description
    examples: Examples | None = None
    why_no_examples: str = ""

    def __post_init__(self) -> None:
        self.preparation = Preparation.of(self.description)
        self.class_names, self.shape = self.description.class_names, self.description.image_shape
        self.scores = torch.empty(0, len(self.class_names))  # of the examples, as far as known

    def observe(self, images: Tensor, objects: int | None = None) -> Observations:
        """Run the model on images [B,C,H,W]. Its best answers stand in for the labels."""
        scores, capsules = infer(self.model, images.split(1) if self._mixes_images else [images])
        if not scores.isfinite().all():
            raise InputError(f"{self.name} gives scores that are not numbers. Did it diverge?")
        answers = best_classes(scores, objects or self.preparation.objects)
        return Observations(self.model, self.class_names, images, answers, scores, capsules)

    def move(
        self, image: Tensor, rotation: float = 0, scale: float = 1, right: int = 0, down: int = 0
    ) -> Tensor:
        """An image [C,H,W] after those changes, in whole bytes as the page will show it."""
        extend_edges = self.is_photo or self.background.max().item() > 0
        moved = change(image[None], rotation, scale, extend_edges=extend_edges)
        limit = max(self.shape[1:])
        offsets = torch.tensor([[down, right]]).clamp(-limit, limit)
        return to_bytes(shift(moved, offsets, int(offsets.abs().max()), extend_edges)[0]) / 255

    @property
    def is_photo(self) -> bool:
        return is_photo(torch.empty(0, *self.shape))

    @property
    def reads_digits(self) -> bool:
        return self.preparation.method == "handwriting"

    @property
    def is_light(self) -> bool:
        """Whether a drawing for this model should be black on white."""
        return self.is_photo or self.background.mean().item() > 0.5

    @cached_property
    def why_no_pictures(self) -> str | None:
        try:
            self.preparation.require_pictures()
        except InputError:
            return (
                f"This model takes images of {self.shape[0]} channels, which no drawing or picture "
                "file holds. Pick an image from its own data."
            )
        return None

    def prepare(self, file: InMemory) -> tuple[Image.Image, Tensor]:
        """The picture in a file, and what the model sees of it, as in `capsnet-predict`."""
        if self.why_no_pictures:
            raise InputError(self.why_no_pictures)
        return self.preparation.read(file)

    @cached_property
    def background(self) -> Tensor:
        """The colour of an empty image, as [C,1,1] or one number."""
        colour = getattr(self.model, "background", None)
        return colour.float().cpu() if isinstance(colour, Tensor) else torch.zeros(())

    @cached_property
    def probe(self) -> Observations:
        """The model on noise, which shows what kind of outputs it has."""
        return self.observe(self._noise)

    @cached_property
    def _noise(self) -> Tensor:
        return torch.rand(1, *self.shape, generator=torch.Generator().manual_seed(0))

    @cached_property
    def _mixes_images(self) -> bool:
        """Whether an answer depends on the rest of its batch, as with `routing=shared`."""
        images = torch.cat([self._noise, torch.zeros_like(self._noise)])
        together, apart = (infer(self.model, images.split(size)).scores for size in (2, 1))
        return not torch.allclose(together, apart, atol=1e-5, rtol=0)

    @cached_property
    def layers(self) -> list[Trace]:
        return traces(self.model, self.probe.images)

    @property
    def has_poses(self) -> bool:
        """A CNN's capsule is just its score."""
        capsules = self.probe.capsules
        return capsules is not None and capsules.ndim == 3 and capsules.shape[2] > 1

    @property
    def can_decode(self) -> bool:
        return self.probe.capsules is not None and can_decode(self.model)

    @property
    def presence(self) -> str:
        """What a class's score is, in a word."""
        capsules, scores = self.probe.capsules, self.probe.scores
        if capsules is None or not self.has_poses:
            return "score"
        if self.layers and self.layers[-1].gives_scores:
            return self.layers[-1].presence
        return "length" if torch.allclose(capsules.norm(dim=2), scores, atol=1e-3) else "score"

    def iterations(self, layer: Trace) -> int | None:
        """As trained, or None if the layer's routing has no such setting."""
        count = getattr(self._routing(layer), "iterations", None)
        return count if isinstance(count, int) else None

    @contextmanager
    def iterating(self, layer: Trace, count: int | None) -> Iterator[None]:
        """Let one layer make another number of iterations for a while."""
        if count in (None, trained := self.iterations(layer)):
            yield
            return
        if trained is None:
            raise InputError(f"The routing of {layer.name} has no `iterations` to change.")
        routing = self._routing(layer)
        routing.iterations = count
        try:
            yield
        finally:
            routing.iterations = trained

    def _routing(self, layer: Trace) -> Any:
        modules = dict(self.model.named_modules())
        # The trace of a layer's second use has a number after its name.
        name = layer.name if layer.name in modules else layer.name.rpartition("_")[0]
        return modules[name].routing
