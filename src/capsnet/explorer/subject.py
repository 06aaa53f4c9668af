"""A model that is being explored, and what it has to show."""

import torch
from PIL import Image
from torch import Tensor, nn

from capsnet.analysis.observations import Observations, is_photo
from capsnet.analysis.robustness import change
from capsnet.analysis.source import Source
from capsnet.analysis.tracing import traces
from capsnet.data.readers.pictures import InMemory
from capsnet.data.transforms import shift, to_bytes
from capsnet.errors import InputError
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Pixels, pick
from capsnet.inference.preparation import Preparation
from capsnet.models.running import infer
from capsnet.runs.checkpoint import Description
from capsnet.tasks.answers import best_classes
from capsnet.tasks.calibration import Calibration
from capsnet.tasks.task import MULTILABEL


class Subject:
    """A model in eval mode. It is tried on noise, which shows what kind of outputs it has."""

    examples: Examples | None = None
    why_no_examples = ""
    why_no_pictures = ""

    def __init__(
        self,
        name: str,
        model: nn.Module,
        description: Description,
        calibration: Calibration | None = None,
    ) -> None:
        self.calibration, self.input, self.task = calibration, description.input, description.task
        self.name, self.model, self.preparation = name, model, Preparation.of(description)
        self.class_names, self.shape = description.class_names, description.image_shape
        self.scores = torch.empty(0, len(self.class_names))  # of the examples, as far as known
        self.reads_digits = self.preparation.method == "handwriting"
        try:
            self.preparation.require_pictures()
        except InputError:
            self.why_no_pictures = (
                f"This model takes images of {self.shape[0]} channels, which no drawing or picture "
                "file holds. Pick an image from its own data."
            )
        if not self.input.is_picture:
            self.why_no_pictures = f"This model takes {self.input.noun}, not drawings or pictures."

        noise = torch.rand(1, *self.shape, generator=torch.Generator().manual_seed(0))
        together, apart = (infer(model, torch.cat([noise, 0 * noise]).split(n)) for n in (2, 1))
        # Whether an answer depends on the rest of its batch, as with `routing=shared`.
        self.mixes_images = not torch.allclose(together.scores, apart.scores, atol=1e-5, rtol=0)
        self.probe, self.layers = self.observe(noise), traces(model, noise)

        colour = getattr(model, "background", None)  # of an empty image: [C,1,1] or one number
        self.background = colour.float().cpu() if isinstance(colour, Tensor) else torch.zeros(())
        self.is_photo = is_photo(noise)
        self.is_light = self.is_photo or self.background.mean().item() > 0.5  # as its drawings are

    def observe(self, images: Tensor, objects: int | None = None) -> Observations:
        """Run the model on images [B,C,H,W]. Its best answers stand in for the labels."""
        scores, capsules = infer(self.model, images.split(1) if self.mixes_images else [images])
        if not scores.isfinite().all():
            raise InputError(f"{self.name} gives scores that are not numbers. Did it diverge?")
        answers = best_classes(scores, objects or self.preparation.objects)
        if self.task == MULTILABEL.name and not objects:
            answers = MULTILABEL.decide(scores, answers, self.calibration)
        found = self.model, self.class_names, images, answers, scores, capsules
        return Observations(*found, source=Source(input=self.input), calibration=self.calibration)

    def receive(self, pixels: Pixels) -> Tensor:
        """The input that the page sends back."""
        if self.input.is_picture or pixels.row is None or not self.examples:
            return pixels.image(self.shape)
        return pick(self.examples.split.images, pixels.row, "example")

    def move(
        self, image: Tensor, rotation: float = 0, scale: float = 1, right: int = 0, down: int = 0
    ) -> Tensor:
        """An image [C,H,W] after those changes, in whole bytes as the page will show it."""
        extend_edges = self.is_photo or self.background.max().item() > 0
        moved = change(image[None], rotation, scale, extend_edges=extend_edges)
        limit = max(self.shape[1:])
        offsets = torch.tensor([[down, right]]).clamp(-limit, limit)
        return to_bytes(shift(moved, offsets, int(offsets.abs().max()), extend_edges)[0]) / 255

    def prepare(self, file: InMemory) -> tuple[Image.Image, Tensor]:
        """The picture in a file, and what the model sees of it, as in `capsnet-predict`."""
        if self.why_no_pictures:
            raise InputError(self.why_no_pictures)
        return self.preparation.read(file)

    def has(self, examples: Examples) -> bool:
        """Whether its examples are these same pictures, though prepared in its own way."""
        if self.examples is None or self.examples.data is not examples.data:
            return False
        return (len(self.examples), self.examples.files) == (len(examples), examples.files)
