"""What each model makes of a picture, a drawing or an example."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from PIL import Image
from pydantic import NonNegativeInt
from torch import Tensor
from torchvision.transforms.v2.functional import pil_to_tensor

from capsnet.analysis.observations import Observations, classes_of
from capsnet.core.inputs import as_input
from capsnet.data.readers.pictures import InMemory, opaque, open_picture
from capsnet.errors import InputError
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Json, Query, as_file, encode, numbers, pick
from capsnet.explorer.subject import Subject
from capsnet.inference.drawing import in_rgb
from capsnet.inference.handwriting import prepare_drawing
from capsnet.tasks.calibration import LOW_SCORE

PREVIEW = 480  # pixels


class ExampleQuery(Query):
    collection: NonNegativeInt = 0
    row: NonNegativeInt


def read_picture(subjects: Sequence[Subject], file: InMemory) -> Json:
    shown: list[Json] = []

    def prepare(subject: Subject) -> Tensor:
        picture, image = subject.prepare(file)
        if not shown:
            picture.thumbnail((PREVIEW, PREVIEW))
            shown.append(encode(pil_to_tensor(opaque(picture))))
        return image

    answers = [_answer(subject, prepare) for subject in subjects]
    return {"answers": answers, "preview": next(iter(shown), None)}


def read_drawing(subjects: Sequence[Subject], file: InMemory) -> Json:
    """A drawing comes white on black, and each model gets it on its own background."""
    drawing = pil_to_tensor(open_picture(file).convert("L"))

    def prepare(subject: Subject) -> Tensor:
        if not subject.reads_digits or subject.why_no_pictures:
            return _on_its_paper(subject, drawing)
        if (digit := prepare_drawing(drawing[0].numpy())) is None:  # as each stroke is at first
            raise InputError("Keep drawing, or draw larger.")
        # It only needs the model's frame now, and must not be read again as a scan.
        framing = replace(subject.preparation, method="resize", trim=-subject.preparation.margin)
        return framing.read(Image.fromarray(digit))[1]

    return {"answers": [_answer(subject, prepare) for subject in subjects]}


def read_example(subjects: Sequence[Subject], among: list[Examples], query: ExampleQuery) -> Json:
    examples = pick(among, query.collection, "collection")
    image = examples.split.images[row := pick(range(len(examples)), query.row, "example")]

    def prepare(subject: Subject) -> Tensor:
        if subject.examples and subject.has(examples):
            return subject.examples.split.images[row]
        if not (subject.input.is_picture and examples.source.input.is_picture):
            raise InputError("This example is from another model's data. Pick one from its own.")
        if examples.are_bundled:
            return _on_its_paper(subject, image)
        if list(image.shape) == subject.shape and not subject.reads_digits:
            return image
        return subject.prepare(as_file(image, "This image"))[1]

    answers = [_answer(subject, prepare, row) for subject in subjects]
    found = {"answers": answers, "preview": examples.picture(row, PREVIEW)}
    return examples.card(row) | found | {"objects": examples.labels.shape[1]}


def prediction(seen: Observations, row: int = 0) -> Json:
    scores, answers, calibration = seen.scores[row, None], seen.objects[row], seen.calibration
    found = {"scores": numbers(scores[0]), "best": (best := classes_of(answers))}
    if calibration:
        chances = calibration.of_answers(scores, answers[None])[0]
        found["probabilities"] = numbers(chances)
    else:  # the score of no label is 1 less the highest
        chances = scores[0, best] if best else 1 - scores.max()
    limit = calibration.unsure_below if calibration else LOW_SCORE
    return found | {"unsure": bool(chances.min() < limit), "unsure_below": limit}


def _on_its_paper(subject: Subject, white_on_black: Tensor) -> Tensor:
    image = 255 - white_on_black if subject.is_light else white_on_black
    return subject.prepare(as_file(image, "This image"))[1]


def _answer(subject: Subject, prepare: Callable[[Subject], Tensor], row: int | None = None) -> Json:
    """One model may refuse what another takes."""
    try:
        image = prepare(subject)
    except InputError as error:
        return {"refusal": str(error)}
    seen = subject.observe(as_input(image[None]))
    answer = prediction(seen) | {"image": encode(seen.pictures(slice(1), PREVIEW)[0])}
    if not subject.input.is_picture:
        answer["image"]["row"] = row
    if seen.capsules is not None and seen.has_poses:
        answer["capsules"] = numbers(seen.capsules[0])
    if seen.can_decode:
        labels = seen.objects if subject.task == "multilabel" else seen.objects[0]
        drawn = seen.draw(torch.tensor([0] * len(labels)), labels).sum(dim=0)
        answer["drawn"] = encode(drawn if subject.input.is_picture else in_rgb(drawn[None])[0])
    return answer
