"""Finding files, and classifying what they hold a batch at a time."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from capsnet.core.inputs import as_input
from capsnet.core.labels import JOIN
from capsnet.core.table import is_table
from capsnet.data.readers.arrays import as_picture
from capsnet.data.readers.kinds import PICTURES, FileKind
from capsnet.data.readers.pictures import fit_picture
from capsnet.data.readers.pixel_table import read_arrays
from capsnet.errors import InputError, listed
from capsnet.inference.preparation import Preparation
from capsnet.models.running import infer
from capsnet.runs.checkpoint import Description
from capsnet.tasks.answers import best_classes
from capsnet.tasks.calibration import LOW_SCORE, is_unsure
from capsnet.tasks.task import MULTILABEL

THUMBNAIL = (128, 128)
# A picture file, a table's row and its pixels, an array that is ready, or a file that failed.
Input = tuple[str, np.ndarray | Tensor | InputError | None]


@dataclass(frozen=True)
class Prediction:
    path: str  # printable, even if the file's name is not UTF-8
    thumbnail: Image.Image | None  # of a picture
    image: Tensor  # what the model saw: a uint8 picture [C,H,W], or floats
    capsules: Tensor  # [J,E]
    ranking: list[tuple[str, float]]  # the answers (multi-label's as one) and the runner-up
    indices: list[int]  # of the classes in the answers
    scores: list[float]  # of every class
    probabilities: list[float] | None  # of the answers, if the model is calibrated
    is_unsure: bool


def find_files(inputs: Iterable[str], kind: FileKind = PICTURES) -> list[str]:
    """The files that some files, folders and glob patterns stand for, each once."""
    paths: list[str] = []
    for each in inputs:
        if not (found := [str(path) for path in _expand(Path(each).expanduser(), kind)]):
            raise InputError(
                f"There are no {kind.noun} at {each}. Name a file, a folder of files such as "
                f"{listed(sorted(kind.suffixes), 20)}, or a pattern such as scans/*.png."
            )
        paths += found
    return list(dict.fromkeys(paths))


def _expand(path: Path, kind: FileKind) -> Iterator[Path]:
    if path.is_dir():
        yield from kind.within(path)
    elif path.exists():  # before patterns, since a name may hold [ or *
        yield path
    else:
        # Unlike Path.glob, this takes absolute patterns and passes over hidden files.
        for match in map(Path, sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207
            if match.is_dir():
                yield from kind.within(match)
            elif kind.has(match) or (_has_rows(match) and _has_rows(path)):  # not for scans/*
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
    calibration: Any = None,
) -> Iterator[Prediction]:
    """Yield a prediction for each file in turn, or call `skip` with what is wrong with it."""
    prepared = _prepare(paths, preparation, skip)
    while batch := list(islice(prepared, batch_size)):
        scores, capsules = infer(model, [as_input(torch.stack([image for *_, image in batch]))])
        if getattr(model, "multilabel", False):
            answers = _label_sets(scores, class_names, calibration)
        else:
            answers = _best(scores, class_names, calibration, preparation.objects)
        for row, (ranking, indices, chances, unsure) in enumerate(answers):
            every = scores[row].tolist()
            yield Prediction(*batch[row], capsules[row], ranking, indices, every, chances, unsure)


def _best(scores: Tensor, names: Sequence[str], calibration: Any, objects: int) -> Iterator[tuple]:
    best = best_classes(scores, objects + 1)
    chances = calibration.of_answers(scores, best[:, :objects]).tolist() if calibration else None
    for row, unsure in enumerate(is_unsure(scores, objects, calibration).tolist()):
        ranking = [(names[j], scores[row, j].item()) for j in best[row].tolist()]
        yield ranking, best[row, :objects].tolist(), chances and chances[row], unsure


def _label_sets(scores: Tensor, names: Sequence[str], calibration: Any) -> Iterator[tuple]:
    """A set's score is its lowest label's. That of no label is 1 less the highest."""
    answers = MULTILABEL.decide(scores, scores, calibration)
    chances = calibration.of_answers(scores, answers).tolist() if calibration else None
    for row, each in enumerate(scores.tolist()):
        chosen = answers[row].nonzero()[:, 0].tolist()
        others = [(names[j], score) for j, score in enumerate(each) if j not in chosen]
        score = min((each[j] for j in chosen), default=1 - max(each))
        runner_up = max(others, key=lambda other: other[1], default=("", 0.0))
        unsure = chances[row][0] < calibration.unsure_below if chances else score < LOW_SCORE
        ranking = [(JOIN.join(names[j] for j in chosen), score), runner_up]
        yield ranking, chosen, chances and chances[row], unsure


def _prepare(
    paths: Iterable[Input], preparation: Preparation, skip: Callable[[InputError], None]
) -> Iterator[tuple[str, Image.Image | None, Tensor]]:
    for path, pixels in paths:
        if isinstance(pixels, Tensor):
            yield _printable(path), None, pixels
            continue
        if isinstance(pixels, np.ndarray):  # already in the form of the training images
            yield path, as_picture(pixels), fit_picture(as_picture(pixels), preparation.image_shape)
            continue
        try:
            if pixels:
                raise pixels
            picture, image = preparation.read(path)
            # Any other flat colour may be just what a class looks like.
            if image.max() == 0 or image.min() == 255:
                raise InputError(f"{path} is blank: all black or all white. Replace or remove it.")
        except InputError as error:
            skip(error)
            continue
        picture.thumbnail(THUMBNAIL)  # a batch of whole photos would take gigabytes
        yield _printable(path), picture, image


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
