"""Images and numbers on their way between the server and the page."""

import math
from base64 import b64encode
from io import BytesIO
from typing import Any

import torch
from PIL import Image
from pydantic import Base64Bytes, BaseModel
from torch import Tensor
from torch.nn.functional import interpolate

from capsnet.data.readers.pictures import InMemory
from capsnet.data.transforms import to_bytes
from capsnet.errors import InputError

Json = dict[str, Any]


class Pixels(BaseModel):
    """The bytes of an image [C,H,W], as `encode` gave them to the page."""

    shape: list[int]
    data: Base64Bytes

    def image(self, shape: list[int]) -> Tensor:
        """In 0..1, for a model that takes this `shape`."""
        if self.shape != shape or len(self.data) != math.prod(shape):
            raise InputError(f"The model takes {'×'.join(map(str, shape))} images. Send one.")
        return torch.frombuffer(bytearray(self.data), dtype=torch.uint8).view(shape) / 255


def encode(image: Tensor, longest: int | None = None) -> Json:
    """An image [C,H,W] of bytes or in 0..1, scaled down if a side is over `longest`."""
    image = image / 255 if image.dtype == torch.uint8 else image.clamp(0, 1)
    if longest and (scale := longest / max(image.shape[1:])) < 1:
        size = [math.ceil(scale * side) for side in image.shape[1:]]
        image = interpolate(image[None], size, mode="area")[0]
    return {
        "shape": list(image.shape),
        "data": b64encode(to_bytes(image).numpy().tobytes()).decode(),
    }


def numbers(values: Tensor) -> Any:
    """Nested lists, short enough to send at each stroke. JSON has no NaN, so that is None."""
    cells = values.double().round(decimals=6).numpy().astype(object)
    cells[~values.isfinite().numpy()] = None
    return cells.tolist()


def as_file(image: Tensor, name: str) -> InMemory:
    """A uint8 [C,H,W] image as a picture file. Unless it is RGB, that shows its first channel."""
    pixels = image.permute(1, 2, 0) if len(image) == 3 else image[0]
    Image.fromarray(pixels.contiguous().numpy()).save(contents := BytesIO(), "PNG")
    return InMemory(name, contents.getvalue())
