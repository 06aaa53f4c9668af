"""Predictions as printed lines, CSV or JSON, each written as it comes."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from capsnet.core.files import open_atomically
from capsnet.core.spreadsheet import write_csv
from capsnet.errors import InputError
from capsnet.inference.prediction import Prediction


@dataclass
class Tally:
    """What is left to say of predictions that have passed through one at a time."""

    keep: int  # so many of the first, for a contact sheet
    first: list[Prediction] = field(default_factory=list)
    answered: int = 0
    unsure: int = 0

    def count(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for each in predictions:
            self.first += [each] * (self.answered < self.keep)
            self.answered += 1
            self.unsure += each.is_unsure
            yield each
        if not self.answered:  # raised while writing, which keeps an earlier output
            raise InputError("Nothing could be classified, so nothing was written.")


def print_skipped(error: InputError) -> None:
    tqdm.write(f"Skipped: {error}", file=sys.stderr)


def print_answers(predictions: Iterable[Prediction], label_width: int) -> None:
    for prediction in predictions:
        named = [(name or "(none)", score) for name, score in prediction.ranking[:-1]]
        answers = [f"{name:{label_width}}  {score:.3f}" for name, score in named]
        for place, chance in enumerate(prediction.probabilities or []):
            answers[place] += f"  {as_percent(chance):>7}"
        doubt = "unsure" if prediction.is_unsure else " " * 6
        tqdm.write("  ".join([*answers, doubt, prediction.path]))  # above the bar


def as_percent(probability: float) -> str:
    """Never rounded up to certainty."""
    return f"{probability:.2%}" if probability < 0.9999 else ">99.99%"


def write_answers(
    predictions: Iterable[Prediction], path: Path, class_names: Sequence[str], objects: int = 1
) -> None:
    """Write JSON if `path` ends in .json, and otherwise CSV."""
    further = [f"{name}_{n}" for n in range(2, objects + 1) for name in ("label", "score")]
    header = ["path", "label", "score", *further, "runner_up", "runner_up_score", "unsure"]
    header += ["probability", *(f"probability_{n}" for n in range(2, objects + 1))]
    # The prefix keeps a class's name from being another column's, or a spreadsheet's formula.
    header += [f"score:{name}" for name in class_names]
    rows = map(_row, predictions)
    if path.suffix.lower() != ".json":
        write_csv(path, chain([header], rows))
        return
    with open_atomically(path) as file:
        file.write(b"[")
        for index, row in enumerate(rows):
            record = json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False)
            file.write(f"{',' if index else ''}\n  {record}".encode(errors="backslashreplace"))
        file.write(b"\n]\n")


def _row(prediction: Prediction) -> tuple[object, ...]:
    pairs = ((label, round(score, 6)) for label, score in prediction.ranking)
    scores = (round(score, 6) for score in prediction.scores)
    chances: list[float | None] = [round(each, 6) for each in prediction.probabilities or []]
    doubts = prediction.is_unsure, *(chances or [None] * (len(prediction.ranking) - 1))
    return prediction.path, *chain.from_iterable(pairs), *doubts, *scores
