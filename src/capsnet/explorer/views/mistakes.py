"""The confusion matrix of a model's examples, and the images in its cells."""

import time
from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import NonNegativeInt

from capsnet.analysis.observations import Observations, classes_of
from capsnet.core.inputs import as_input
from capsnet.errors import InputError
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Json, Query, pick
from capsnet.explorer.subject import Subject
from capsnet.tasks.metrics import confusion

TURN = 0.1  # seconds of scoring for one request, so that other clients get their turn
BATCH = 8
PAGE = 20


class MistakesQuery(Query):
    model: NonNegativeInt = 0
    cell: tuple[NonNegativeInt, NonNegativeInt] | None = None  # truth and answer; or all mistakes
    page: NonNegativeInt = 0


def mistakes(subjects: Sequence[Subject], query: MistakesQuery) -> Json:
    """Until every example is scored, this gives its progress, and the page asks again."""
    subject = pick(subjects, query.model, "model")
    if (examples := subject.examples) is None:
        raise InputError(subject.why_no_examples)
    alike = [each for each in subjects if each.has(examples)]
    if (done := _score_some(alike)) < len(alike) * len(examples):
        return {"progress": done / (len(alike) * len(examples))}

    seen = _scored(subject)
    wrong, rows = seen.wrong, seen.leads.argsort(stable=True)
    pairs = torch.stack([seen.labels, seen.predictions], dim=2).long()  # [N,K,2]
    counts = confusion(pairs[..., 0], pairs[..., 1], len(subject.class_names))
    counts *= subject.task != "multilabel"  # which has no such matrix
    if query.cell:
        for label in query.cell:
            pick(subject.class_names, label, "class")
        rows = rows[(pairs[rows] == torch.tensor(query.cell)).all(dim=2).any(dim=1)]
    else:  # the closest calls fill a page that the mistakes do not
        rows = torch.cat([rows[wrong[rows]], rows[~wrong[rows]]])[: max(int(wrong.sum()), PAGE)]
    return {
        "source": examples.source.describe(len(examples)),
        "count": len(examples),
        "seen": examples.seen,
        "wrong": int(wrong.sum()),
        "cells": [[*cell, int(counts[*cell])] for cell in counts.nonzero().tolist()],
        "total": len(rows),
        "page_size": PAGE,
        "cards": [_card(alike, examples, row) for row in rows[query.page * PAGE :][:PAGE].tolist()],
    }


def _score_some(subjects: Sequence[Subject]) -> int:
    """Go on with the scoring for one turn, and return how many images are done."""
    deadline = time.monotonic() + TURN
    for subject in subjects:
        assert subject.examples
        images = subject.examples.split.images
        while (done := len(subject.scores)) < len(images) and time.monotonic() < deadline:
            scores = subject.observe(as_input(images[done : done + BATCH])).scores
            subject.scores = torch.cat([subject.scores, scores])
    return sum(len(subject.scores) for subject in subjects)


def _scored(subject: Subject, rows: slice = slice(None)) -> Observations:
    assert subject.examples
    return replace(subject.probe, labels=subject.examples.labels[rows], scores=subject.scores[rows])


def _card(subjects: Sequence[Subject], examples: Examples, row: int) -> Json:
    """An image, with the answer of each model that has scored it."""
    answers = []
    for subject in subjects:
        seen = _scored(subject, slice(row, row + 1))
        scores, truth = seen.scores[0], classes_of(seen.labels)
        best = sorted(classes_of(seen.predictions), key=lambda j: (-scores[j], j))
        score = float(scores[best].min() if best else 1 - scores.max())
        answers.append({"best": best, "truth": truth, "score": score, "right": not seen.wrong})
    return examples.card(row) | {"answers": answers}
