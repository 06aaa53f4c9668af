"""Saying which images a figure shows."""

from dataclasses import dataclass

from capsnet.core.inputs import InputSpec

SPLITS = {
    "train": "Training split",
    "val": "Validation split",
    "test": "Test split",
    "all": "All splits",
    "auto": "Test split, or all of a new data set",
}
SINGULAR = {x: x[:-1] for x in ("images", "arrays", "clips", "cases")} | {"patches": "patch"}
RANDOM = "The pixels are split at random, so held-out patches contain training pixels"


@dataclass(frozen=True)
class Source:
    """The split that some images are from. With no `split`, a figure names none."""

    split: str = ""  # train, val, test or all, or a name of your own
    size: int | None = None  # of the whole split, if the images are a random part of it
    input: InputSpec = InputSpec((), [0], [1], {"method": "resize"})  # noqa: RUF009

    @property
    def name(self) -> str:
        return self.describe()

    @property
    def caveat(self) -> str:
        return RANDOM * ("random_split" in self.input.reader)

    def describe(self, count: int | None = None) -> str:
        """The line for a figure that is drawn from `count` of the images."""
        line, noun = SPLITS.get(self.split, self.split.replace("$", r"\$")), self.input.noun
        if line and count and count < (self.size or 0):
            line += f": a random {count:,} of {self.size:,} {noun}"
        elif line and count:
            line += f": {count:,} {noun if count > 1 else SINGULAR.get(noun, noun)}"
        return ". ".join(filter(None, [line, self.caveat]))
