"""The work that the benchmark times: a model, a random batch, and what is done with them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from hydra.utils import instantiate
from torch import Tensor, nn

from capsnet.layers import Capsules
from capsnet.layers.fast.forms import in_use, routing_in_use
from capsnet.models import CapsNet, Output
from capsnet.models.parts import class_output

Job = Callable[[], object]


@dataclass(frozen=True)
class Setting:
    """Plain values, so that another process can build the same workload."""

    model: dict[str, Any]
    image_shape: tuple[int, ...]
    classes: int
    batch_size: int
    device: str
    bf16: bool
    threads: int
    loss: dict[str, Any]


class Workload:
    """A training step of any model, and the parts of a CapsNet's or a MatrixCapsNet's step."""

    def __init__(self, setting: Setting, **options: Any) -> None:
        self.setting = setting
        torch.manual_seed(0)  # both paths get the same weights and images
        sizes = {"image_shape": setting.image_shape, "num_classes": setting.classes}
        self.loss = instantiate(setting.loss)
        if "decoder" in setting.model and not self.loss.reconstruction_weight:
            options["decoder"] = None
        model = instantiate(setting.model, **sizes, **options, _convert_="all")
        self.model: Any = model.to(setting.device)
        self.images = torch.rand(setting.batch_size, *setting.image_shape).to(setting.device)
        self.labels = torch.randint(setting.classes, (setting.batch_size, 1)).to(setting.device)
        # A learning rate this low keeps random labels from changing the model between timings.
        self.optimizer = torch.optim.Adam(
            model.parameters(), lr=1e-7, fused=True, capturable=self.images.is_cuda
        )

    def step(self) -> None:
        self.optimizer.zero_grad()
        with self._precision():
            loss = self._loss(self.model(self.images))
        loss.backward()
        self.optimizer.step()

    def _loss(self, output: Output) -> Tensor:
        drawn = None
        if self.loss.reconstruction_weight:
            drawn = self.model.decode(output.capsules, self.labels)
        return self.loss(output.scores, self.labels, drawn, self.images[:, None])["loss"]

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.images.device.type, torch.bfloat16, enabled=self.setting.bf16)

    def forms(self) -> dict[str, str]:
        """What each layer runs in a step."""
        with self._precision():
            if isinstance(self.model, CapsNet):
                return in_use(self.model, self.images)
            return {name: routing_in_use(*stage) for name, stage in [*self._stages().items()][2:-1]}

    def inference(self, batch_size: int) -> Job:
        model, images = copy.deepcopy(self.model).eval(), self.images[:batch_size]

        def infer() -> Output:
            with torch.inference_mode(), self._precision():
                return model(images)

        return infer

    def parts(self) -> dict[str, Job]:
        """A step's pieces: each layer's forward and backward pass, and then the optimiser."""
        jobs = {name: self._both_passes(*stage) for name, stage in self._stages().items()}
        return jobs | {"optimiser": self.optimizer.step}

    @torch.no_grad()
    def _stages(self) -> dict[str, tuple[Any, Any]]:
        """Each layer and its input. In the last place, None stands for the decoder and the loss."""
        model = self.model
        layers = {"stem": model.stem, "primary capsules": model.primary}
        if isinstance(model, CapsNet):
            layers["routing"] = model.classes
        else:
            layers |= {f"routed layer {n}": layer for n, layer in enumerate(model.routed, start=1)}
        stages, x = {}, self.images
        with self._precision():
            for name, layer in layers.items():
                stages[name], x = (layer, x), layer(x)
        return stages | {"decoder and loss": (None, x)}

    def _both_passes(self, layer: nn.Module | None, x: Tensor | Capsules) -> Job:
        inputs = [] if x is self.images else [each.requires_grad_() for each in _tensors(x)]
        owner = self.model.decoder if layer is None else layer
        weights = [] if owner is None else [p for p in owner.parameters() if p.requires_grad]

        def job() -> object:
            with self._precision():
                y = self._loss(class_output(x)) if layer is None else layer(x)
            outputs = [each for each in _tensors(y) if each.requires_grad]
            grads = [each.detach() for each in outputs]
            return torch.autograd.grad(outputs, inputs + weights, grads, allow_unused=True)

        return job


def _tensors(x: Tensor | Capsules) -> list[Tensor]:
    return [x] if isinstance(x, Tensor) else list(x)
