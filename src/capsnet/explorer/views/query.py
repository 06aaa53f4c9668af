"""What the views' requests have in common."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from capsnet.errors import InputError
from capsnet.explorer.pixels import Pixels

Item = TypeVar("Item")
Shift = Annotated[int, Field(ge=-10_000, le=10_000)]  # pixels


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ModelQuery(Query):
    model: NonNegativeInt = 0


class ImageQuery(ModelQuery):
    """The page sends its image each time, so the server keeps nothing for any client."""

    image: Pixels


def pick(items: Sequence[Item], index: int, kind: str) -> Item:
    if index >= len(items):
        raise InputError(f"There is no {kind} number {index}. There are {len(items)}, from 0.")
    return items[index]
