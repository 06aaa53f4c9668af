"""Predictions as printed lines, CSV or JSON, each written as it comes."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from capsnet.core.files import open_atomically
from capsnet.core.spreadsheet import write_csv
from capsnet.inference.prediction import Prediction


def columns(objects: int, class_names: Sequence[str]) -> list[str]:
    further = [f"{name}_{n}" for n in range(2, objects + 1) for name in ("label", "score")]
    # The prefix keeps a class's name from being another column's, or a spreadsheet's formula.
    scores = [f"score:{name}" for name in class_names]
    return ["path", "label", "score", *further, "runner_up", "runner_up_score", "unsure", *scores]


def print_answers(predictions: Iterable[Prediction], label_width: int) -> None:
    for prediction in predictions:
        answers = [f"{name:{label_width}}  {score:.3f}" for name, score in prediction.ranking[:-1]]
        tqdm.write("  ".join([*answers, prediction.path]))  # above the bar


def write_answers(
    predictions: Iterable[Prediction], path: Path, class_names: Sequence[str], objects: int = 1
) -> None:
    """Write JSON if `path` ends in .json, and otherwise CSV."""
    header = columns(objects, class_names)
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
    return prediction.path, *chain.from_iterable(pairs), prediction.is_unsure, *scores
