"""The sets of examples that the page offers: each model's data, and the bundled digits."""

from collections.abc import Sequence

from pydantic import Field, NonNegativeInt

from capsnet.explorer.examples import Examples
from capsnet.explorer.pixels import Json
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.query import Query, pick


class ShelfQuery(Query):
    shelf: NonNegativeInt = 0
    label: NonNegativeInt | None = None
    start: NonNegativeInt = 0  # which wraps round
    count: int = Field(10, ge=1, le=100)


class ExampleQuery(Query):
    shelf: NonNegativeInt = 0
    row: NonNegativeInt


class Shelves:
    def __init__(self, subjects: Sequence[Subject]) -> None:
        self.subjects = subjects
        self.sets: list[Examples] = []
        for subject in subjects:
            if subject.examples and not any(map(subject.examples.is_like, self.sets)):
                self.sets.append(subject.examples)
        is_offered = any(each.are_bundled for each in self.sets)
        if not is_offered and any(subject.shape[0] in (1, 3) for subject in subjects):
            self.sets.append(Examples.bundled())

    def outline(self) -> list[Json]:
        return list(map(self._outline, self.sets))

    def fingerprints(self) -> list[list[int]]:
        return [each.split.fingerprints().tolist() for each in self.sets]

    def page(self, query: ShelfQuery) -> Json:
        examples = pick(self.sets, query.shelf, "shelf")
        if query.label is not None:
            pick(examples.class_names, query.label, "class")
        rows = examples.in_turns(query.label)
        rows = rows.roll(-(query.start % max(len(rows), 1)))[: query.count]
        return {"cards": list(map(examples.card, rows.tolist()))}

    def find(self, query: ExampleQuery) -> tuple[Examples, int]:
        examples = pick(self.sets, query.shelf, "shelf")
        return examples, pick(range(len(examples)), query.row, "example")

    def _outline(self, examples: Examples) -> Json:
        models = [
            number
            for number, subject in enumerate(self.subjects)
            if subject.examples and subject.examples.is_like(examples)
        ]
        title = examples.source.name
        if examples.are_bundled:
            title = "Bundled digits"
        elif len(self.subjects) > 1:
            title += f" of {self.subjects[models[0]].name}"
        present = examples.labels.unique().tolist()
        classes = [[label, examples.class_names[label]] for label in present]
        return {
            "title": title,
            "models": models,
            "digits": examples.are_bundled,
            "classes": classes,
        }
