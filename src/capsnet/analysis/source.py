"""Saying which images a figure shows."""

from dataclasses import dataclass

SPLITS = {
    "train": "Training split",
    "val": "Validation split",
    "test": "Test split",
    "all": "All splits",
    "auto": "Test split, or all of a new data set",
}


@dataclass(frozen=True)
class Source:
    """The split that some images are from. With no `split`, a figure names none."""

    split: str = ""  # train, val, test or all, or a name of your own
    size: int | None = None  # of the whole split, if the images are a random part of it

    @property
    def name(self) -> str:
        return SPLITS.get(self.split, self.split.replace("$", r"\$"))

    def describe(self, count: int) -> str:
        """The line for a figure that is drawn from `count` of the images."""
        if not self.split:
            return ""
        if self.size is not None and count < self.size:
            return f"{self.name}: a random {count:,} of {self.size:,} images"
        return f"{self.name}: {count:,} image{'' if count == 1 else 's'}"
