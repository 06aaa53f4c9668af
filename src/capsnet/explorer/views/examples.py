"""The collections of examples that the page offers: each model's data, and the bundled digits."""

from collections.abc import Sequence

from pydantic import Field, NonNegativeInt

from capsnet.analysis.observations import in_turns
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Json, Query, pick
from capsnet.explorer.subject import Subject


class CollectionQuery(Query):
    collection: NonNegativeInt = 0
    label: NonNegativeInt | None = None  # by default the classes take turns
    start: NonNegativeInt = 0  # which wraps round
    count: int = Field(10, ge=1, le=100)


def collections_of(subjects: Sequence[Subject]) -> list[Examples]:
    found: list[Examples] = []
    for subject in subjects:
        if subject.examples and not any(map(subject.has, found)):
            found.append(subject.examples)
    is_offered = any(each.are_bundled for each in found)
    if not is_offered and any(subject.shape[0] in (1, 3) for subject in subjects):
        found.append(Examples.bundled())
    return found


def browse(collections: Sequence[Examples], query: CollectionQuery) -> Json:
    examples = pick(collections, query.collection, "collection")
    if query.label is None:
        rows = in_turns(examples.labels[:, 0])
    else:
        pick(examples.class_names, query.label, "class")
        rows = (examples.labels == query.label).any(dim=1).nonzero()[:, 0]
    rows = rows.roll(-(query.start % max(len(rows), 1)))[: query.count]
    return {"cards": list(map(examples.card, rows.tolist()))}
