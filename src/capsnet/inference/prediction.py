"""Finding picture files and tables, and classifying their images a batch at a time."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from capsnet.core.table import is_table
from capsnet.data.readers.arrays import as_picture
from capsnet.data.readers.pictures import fit_picture, is_picture, pictures_in
from capsnet.data.readers.pixel_table import read_arrays
from capsnet.errors import InputError
from capsnet.inference.preparation import Preparation
from capsnet.models.running import infer
from capsnet.runs.checkpoint import Description
from capsnet.tasks.answers import best_classes
from capsnet.tasks.calibration import Calibration, is_unsure

THUMBNAIL = (128, 128)
Input = tuple[str, np.ndarray | None]  # a picture file, or a row of a table and its pixels


@dataclass(frozen=True)
class Prediction:
    path: str  # printable, even if the file's name is not UTF-8
    thumbnail: Image.Image
    image: Tensor  # uint8 [C,H,W]: what the model saw
    capsules: Tensor  # [J,E]
    ranking: list[tuple[str, float]]  # the answers and the runner-up, with their scores
    indices: list[int]  # of the answers: one for each object that the model looks for
    scores: list[float]  # of every class
    probabilities: list[float] | None  # of the answers, if the model is calibrated
    is_unsure: bool


def find_pictures(inputs: Iterable[str]) -> list[str]:
    """The files that some files, folders and glob patterns stand for, each once."""
    paths: list[str] = []
    for each in inputs:
        if not (found := [str(path) for path in _expand(Path(each).expanduser())]):
            raise InputError(
                f"There are no pictures at {each}. Name a picture, a folder of PNG or JPEG files, "
                "or a pattern such as scans/*.png."
            )
        paths += found
    return list(dict.fromkeys(paths))


def _expand(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from pictures_in(path)
    elif path.exists():  # before patterns, since a name may hold [ or *
        yield path
    else:
        # Unlike Path.glob, this takes absolute patterns and passes over hidden files.
        for match in map(Path, sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207
            if match.is_dir():
                yield from pictures_in(match)
            elif is_picture(match) or (_has_rows(match) and _has_rows(path)):  # not for scans/*
                yield match


def _has_rows(path: Path) -> bool:
    return is_table(path) or path.suffix.lower() == ".npz"


def with_rows(paths: Iterable[str], model: Description) -> Iterator[Input]:
    """Each picture file, and each row of a table, which is read as the model's own table was."""
    data = model.config.get("data") or {}
    settings = data.get("encoding"), data.get("label_column")
    named_axes = model.preparation.get("named_axes", True)
    for name in paths:
        if not _has_rows(path := Path(name)):
            yield name, None
            continue
        for arrays in read_arrays(path, *settings, named_axes=named_axes, labelled=False):
            try:
                images = arrays.images(data.get("shape"), data.get("pixel_range"))
            except InputError as error:  # whose fix may be a key of training
                fix = "The model's own data keys apply here: save the file as its data was."
                raise InputError(f"{error} {fix}") from error
            prefix = name.removesuffix(path.name) if is_table(path) else f"{name}:"
            yield from zip([prefix + each for each in arrays.rows.source], images, strict=True)


def classify(
    paths: Iterable[Input],
    model: nn.Module,
    class_names: Sequence[str],
    preparation: Preparation,
    batch_size: int,
    skip: Callable[[InputError], None],
    calibration: Calibration | None = None,
) -> Iterator[Prediction]:
    """Yield a prediction for each file in turn, or call `skip` with what is wrong with it."""
    prepared = _prepare(paths, preparation, skip)
    while batch := list(islice(prepared, batch_size)):
        output = infer(model, [torch.stack([image for *_, image in batch]) / 255])
        best = best_classes(output.scores, preparation.objects + 1)
        answers = best[:, : preparation.objects]
        chances = calibration.of_answers(output.scores, answers) if calibration else None
        unsure = is_unsure(output.scores, preparation.objects, calibration).tolist()
        for row, scores in enumerate(output.scores.tolist()):
            yield Prediction(
                *batch[row],
                capsules=output.capsules[row],
                ranking=[(class_names[j], scores[j]) for j in best[row].tolist()],
                indices=answers[row].tolist(),
                scores=scores,
                probabilities=None if chances is None else chances[row].tolist(),
                is_unsure=unsure[row],
            )


def _prepare(
    paths: Iterable[Input], preparation: Preparation, skip: Callable[[InputError], None]
) -> Iterator[tuple[str, Image.Image, Tensor]]:
    for path, pixels in paths:
        if pixels is not None:  # already in the form of the training images
            yield path, as_picture(pixels), fit_picture(as_picture(pixels), preparation.image_shape)
            continue
        try:
            picture, image = preparation.read(path)
            # Any other flat colour may be just what a class looks like.
            if image.max() == 0 or image.min() == 255:
                raise InputError(f"{path} is blank: all black or all white. Replace or remove it.")
        except InputError as error:
            skip(error)
            continue
        picture.thumbnail(THUMBNAIL)  # a batch of whole photos would take gigabytes
        yield os.fsencode(path).decode(errors="backslashreplace"), picture, image
