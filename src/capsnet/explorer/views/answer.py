"""What each model makes of a picture, a drawing or an example."""

from collections.abc import Callable, Sequence

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torchvision.transforms.v2.functional import pil_to_tensor

from capsnet.analysis.observations import Observations
from capsnet.data.readers.pictures import InMemory, opaque, open_picture
from capsnet.errors import InputError
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Json, Query, as_file, encode, numbers, pick
from capsnet.explorer.subject import Subject
from capsnet.tasks.calibration import is_unsure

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
        try:
            return _on_its_paper(subject, drawing)
        except InputError as error:  # as every digit is, at the start of its first stroke
            raise InputError(subject.why_no_pictures or "Keep drawing, or draw larger.") from error

    return {"answers": [_answer(subject, prepare) for subject in subjects]}


def read_example(subjects: Sequence[Subject], among: list[Examples], query: ExampleQuery) -> Json:
    examples = pick(among, query.collection, "collection")
    image = examples.split.images[row := pick(range(len(examples)), query.row, "example")]

    def prepare(subject: Subject) -> Tensor:
        if subject.examples and subject.has(examples):
            return subject.examples.split.images[row]
        if examples.are_bundled:
            return _on_its_paper(subject, image)
        if list(image.shape) == subject.shape and not subject.reads_digits:
            return image
        return subject.prepare(as_file(image, "This image"))[1]

    answers = [_answer(subject, prepare) for subject in subjects]
    found = {"answers": answers, "preview": encode(image, PREVIEW)}
    return examples.card(row) | found | {"objects": examples.labels.shape[1]}


def prediction(seen: Observations, row: int = 0) -> Json:
    scores, answers, calibration = seen.scores[row, None], seen.objects[row], seen.calibration
    unsure = bool(is_unsure(scores, len(answers), calibration))
    found = {"scores": numbers(scores[0]), "best": answers.tolist(), "unsure": unsure}
    if calibration:
        found["probabilities"] = numbers(calibration.of_answers(scores, answers[None])[0])
    return found


def _on_its_paper(subject: Subject, white_on_black: Tensor) -> Tensor:
    image = 255 - white_on_black if subject.is_light else white_on_black
    return subject.prepare(as_file(image, "This image"))[1]


def _answer(subject: Subject, prepare: Callable[[Subject], Tensor]) -> Json:
    """One model may refuse what another takes."""
    try:
        image = prepare(subject)
    except InputError as error:
        return {"refusal": str(error)}
    seen = subject.observe(image[None] / 255)
    answer = prediction(seen) | {"image": encode(image)}
    if seen.capsules is not None and seen.has_poses:
        answer["capsules"] = numbers(seen.capsules[0])
    if seen.can_decode:
        labels = seen.objects[0]
        answer["drawn"] = encode(seen.draw(torch.zeros_like(labels), labels).sum(dim=0))
    return answer
