"""The work that the benchmark times: a model, a random batch, and what is done with them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from hydra.utils import instantiate
from torch import Tensor, nn

from capsnet.errors import InputError
from capsnet.layers.fast.forms import in_use
from capsnet.losses import CapsuleLoss
from capsnet.models import CapsNet, Output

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


class Workload:
    def __init__(self, setting: Setting, fast: bool) -> None:
        self.setting = setting
        torch.manual_seed(0)  # both paths get the same weights and images
        sizes = {"image_shape": setting.image_shape, "num_classes": setting.classes}
        model = instantiate(setting.model, **sizes, fast=fast, _convert_="all")
        if not isinstance(model, CapsNet):
            raise InputError(f"Only a CapsNet has a fast path to time, not {type(model).__name__}.")
        self.model = model.to(setting.device)
        self.images = torch.rand(setting.batch_size, *setting.image_shape).to(setting.device)
        self.labels = torch.randint(setting.classes, (setting.batch_size, 1)).to(setting.device)
        # A learning rate this low keeps random labels from changing the model between timings.
        self.optimizer = torch.optim.Adam(
            model.parameters(), lr=1e-7, fused=True, capturable=self.images.is_cuda
        )

    def forms(self) -> dict[str, str]:
        """What each layer runs in a step."""
        with self._precision():
            return in_use(self.model, self.images)

    def step(self) -> None:
        self.optimizer.zero_grad()
        with self._precision():
            loss = self._loss(self.model(self.images))
        loss.backward()
        self.optimizer.step()

    def inference(self, batch_size: int) -> Job:
        model, images = copy.deepcopy(self.model).eval(), self.images[:batch_size]

        def infer() -> Output:
            with torch.inference_mode(), self._precision():
                return model(images)

        return infer

    def parts(self) -> dict[str, Job]:
        """A step's pieces: each layer's forward and backward pass, and then the optimiser."""
        model = self.model
        with torch.no_grad(), self._precision():
            features = model.stem(self.images)
            primary = model.primary(features)
            capsules = model.classes(primary)

        def head(capsules: Tensor) -> Tensor:
            return self._loss(Output(capsules.norm(dim=2), capsules))

        return {
            "stem": self._both_passes(model.stem, self.images),
            "primary capsules": self._both_passes(model.primary, features.requires_grad_()),
            "routing": self._both_passes(model.classes, primary.requires_grad_()),
            "decoder and loss": self._both_passes(model.decoder, capsules.requires_grad_(), head),
            "optimiser": self.optimizer.step,
        }

    def _both_passes(
        self, layer: nn.Module | None, x: Tensor, forward: Callable[..., Tensor] | None = None
    ) -> Job:
        run = forward or layer
        assert run is not None
        wanted = [t for t in (x, *(layer.parameters() if layer else ())) if t.requires_grad]

        def job() -> object:
            with self._precision():
                y = run(x)
            return torch.autograd.grad(y, wanted, y.detach())

        return job

    def _loss(self, output: Output) -> Tensor:
        drawn = None
        if self.model.decoder is not None:
            drawn = self.model.decode(output.capsules, self.labels)
        return CapsuleLoss()(output.scores, self.labels, drawn, self.images[:, None])["loss"]

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.images.device.type, torch.bfloat16, enabled=self.setting.bf16)
