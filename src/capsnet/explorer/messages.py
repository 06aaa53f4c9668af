"""Requests, images and numbers on their way between the page and the server."""

import math
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Annotated, Any, Self, TypeVar

import torch
from PIL import Image
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError
from torch import Tensor
from torch.nn.functional import interpolate

from capsnet.data.readers.pictures import InMemory
from capsnet.data.transforms import to_bytes
from capsnet.errors import InputError

Json = dict[str, Any]
Item = TypeVar("Item")
Shift = Annotated[int, Field(ge=-10_000, le=10_000)]  # pixels
MOST_VALUES = 10_000  # in a query, where an image is one and a pose has one for each dimension


class Pixels(BaseModel):
    """The bytes of an image [C,H,W], as `encode` gave them to the page."""

    shape: list[int]
    data: Base64Bytes
    row: NonNegativeInt | None = None  # of the example, if this is only a picture of an array

    def image(self, shape: list[int]) -> Tensor:
        """In 0..1, for a model that takes this `shape`."""
        if self.shape != shape or len(self.data) != math.prod(shape):
            raise InputError(f"The model takes {'×'.join(map(str, shape))} images. Send one.")
        return torch.frombuffer(bytearray(self.data), dtype=torch.uint8).view(shape) / 255


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, body: bytes) -> Self:
        # Counted before parsing, since a wrong value of two bytes costs a thousand to report.
        if sum(map(body.count, b",[{")) > MOST_VALUES:
            raise InputError(f"A request may hold {MOST_VALUES:,} values, and this has more.")
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, ["body", *first["loc"]]))
            raise InputError(f"{where:.100}: {first['msg']}.") from error


class ImageQuery(Query):
    """The page sends its image each time, so the server keeps nothing for any client."""

    model: NonNegativeInt = 0
    image: Pixels


def pick(items: Sequence[Item], index: int, kind: str) -> Item:
    if index >= len(items):
        raise InputError(f"There is no {kind} number {index}. There are {len(items)}, from 0.")
    return items[index]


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
