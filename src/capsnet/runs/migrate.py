"""Reading format 1, which stored no split: only one list of the training and validation images."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from capsnet.data.splits import bundled_digits
from capsnet.errors import InputError

if TYPE_CHECKING:
    from capsnet.data.manifest import Manifest

FRAMED_DIGITS = ("PlacedMNIST", "AffNIST", "AffNISTStyle", "MultiMNIST")


def from_format_1(contents: dict[str, Any]) -> dict[str, Any]:
    """The checkpoint's description in format 2. It lacks `test`, and `val` if that is not known."""
    stored = dict(contents["capsnet"])
    config, preparation, known = (
        stored["config"],
        dict(stored["preparation"]),
        stored["fingerprints"],
    )
    data = config.get("data") or {}
    if "shape" in data and "keep_classes" not in data:  # x0_y0 then meant row and column
        preparation["named_axes"] = False
    if "val_fraction" in data and "shape" not in data:
        preparation["deep_colour"] = False
        if "pixel_range" not in data:
            preparation["pixel_range"] = [0, 65535]

    fingerprints = {"train": known}
    count = int(contents.get("results", {}).get("val/count", 0))
    if count and (config.get("trainer") or {}).get("limit_val_batches") is None:
        fingerprints = {"train": known[:-count], "val": known[-count:]}
    return stored | {
        "preparation": preparation,
        "fingerprints": fingerprints,
        "digests": _digits(data),
    }


def _digits(data: dict[str, Any]) -> dict[str, Tensor]:
    """Which of the bundled digits a model has met in a larger frame, where no fingerprint shows."""
    if str(data.get("_target_")).rpartition(".")[2].removesuffix("DataModule") not in FRAMED_DIGITS:
        return {}
    train, val, test = (split.fingerprints() for split in bundled_digits())
    if data.get("sample"):
        return {"train": train, "val": val}
    return {"train": torch.cat([train, val, test])}


def recover_split(found: "Manifest", prints: np.ndarray, known: dict[str, Tensor]) -> "Manifest":
    """The split of the listed images whose fingerprints are `prints`, as a run had it.

    It took its training images in the order of their listing, and then its validation images. All
    others were its test images, unless the files have a test split.
    """
    rows_with = defaultdict(list)
    for row, fingerprint in enumerate(prints.tolist()):
        rows_with[fingerprint].append(row)
    order, doubtful, restarts = list[int](), np.zeros(len(found), dtype=bool), list[int]()
    splits, last, lost = np.full(len(found), "", dtype=object), -1, False
    for split in known:
        last = -1
        for fingerprint in known[split].tolist():
            if not (rows := rows_with[fingerprint]):
                lost = True
                continue
            rows.remove(row := next((each for each in rows if each > last), rows[0]))
            if row < last:
                restarts.append(len(order))
            if lost:  # a file here may be the lost one, rewritten
                doubtful[last + 1 : row if row > last else None] = True
                doubtful[: row if row < last else 0] = True
            order.append(row)
            splits[row], last, lost = split, row, False
        doubtful[last + 1 :] |= lost

    if "val" not in known:
        if len(restarts) > 1:
            raise InputError(
                "Files have been renamed since this run, which stored no split, so its validation "
                "images cannot be told from its training images. Put them back as they were."
            )
        given = [place for place, row in enumerate(order) if found.split[row] == "val"]
        splits[order[[*restarts, *given, len(order)][0] :]] = "val"
    rest, given_test = (splits == "") & ~doubtful, found.split == "test"
    if np.sum(given_test & rest) > np.sum(given_test) / 2:  # and not CLASS/test/, which was pooled
        rest &= given_test
    splits[rest] = "test"
    return replace(found, split=splits)[np.array([*order, *np.flatnonzero(rest)], dtype=int)]
