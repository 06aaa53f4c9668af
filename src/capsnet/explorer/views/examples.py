"""The collections of examples that the page offers: each model's data, and the bundled digits."""

from collections.abc import Sequence

from pydantic import Field, NonNegativeInt

from capsnet.analysis.observations import in_turns
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Json, Query, pick
from capsnet.explorer.subject import Subject
from capsnet.tasks.task import task_of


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
    if not is_offered and not all(subject.why_no_pictures for subject in subjects):
        found.append(Examples.bundled())
    return found


def browse(collections: Sequence[Examples], query: CollectionQuery) -> Json:
    examples = pick(collections, query.collection, "collection")
    if query.label is None:
        rows = in_turns(task_of(examples.labels).strata(examples.labels).contiguous())
    else:
        pick(examples.class_names, query.label, "class")
        rows = examples.rows_of(query.label)
    rows = rows.roll(-(query.start % max(len(rows), 1)))[: query.count]
    return {"cards": list(map(examples.card, rows.tolist()))}
