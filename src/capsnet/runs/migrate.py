"""Bringing what earlier releases stored up to date, as it is read. It loads without torch.

Format 1 stored no split: only one list of the training and validation images. Up to format 2, a
config listed three of the run's callbacks, and the learning rate had no scheduler. Up to format 3,
every model took pictures and gave one class.
"""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from capsnet.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from capsnet.data.manifest import Manifest

FORMAT = 4
FRAMED_DIGITS = ("PlacedMNIST", "AffNIST", "AffNISTStyle", "MultiMNIST")
CALLBACKS = "capsnet.training.callbacks"
ADDED_CALLBACKS = {
    "signals": {"_target_": f"{CALLBACKS}.StopSignals"},
    "stopwatch": {"_target_": f"{CALLBACKS}.Stopwatch"},
    "record": {"_target_": f"{CALLBACKS}.RunRecord", "run_dir": "${paths.run_dir}"},
    "finetune": "${finetune}",
    "resume": {"_target_": f"{CALLBACKS}.ExactResume"},
    "seeding": {"_target_": f"{CALLBACKS}.SeedEachStep", "seed": "${seed}"},
    "health": {"_target_": f"{CALLBACKS}.HealthCheck"},
    "progress_bar": {"_target_": "lightning.pytorch.callbacks.TQDMProgressBar"},
    "epoch_lines": {"_target_": f"{CALLBACKS}.EpochLines"},
}
# The digests of released modules that have since been rewritten with the same maths.
REWRITTEN = """
    9a6f9aa5fe9c2f16 cf6d5a9f9572df3a 3cfb86b385a6136a eab61075a16ba7f5 8d4ba9f7b10d7ee0
    0848c144fdee5c96 6bcfb022dacef161 152e6160b7fee67d a4b18d4a5498e600 7790ac627df601c6
    9e5cefb82246576f 761e8e671ef6acbc ca6efebd96f2e354 a9938453b746a9c9 bd2cafd0b7c8f5eb
    c587514f1ded7db9 457511d1407e97d4 e88d07f319b0cf3d e5fcd86807a72b77 72a5ce395c9097a9
    a3c5b4f5dfec94d8 a38ca57472ae776e 5687923c5b15bf1c 350643b929f766cf 7ee27e1e6d852975
    12698e26d7b15910 ae139004c4de252e 1bf3a2e2087e825e a431753aeecd0562 4eced8fa4e07a7f7
    46a378aa35909a12 4e05c0ab4b9a3b02 d32f40c7f0a5fd8e 118e5b5a65ff53da 2e32c87108509048
    888f7315c3f31d64 df54d51245cd4efb
"""


def upgrade_config(config: dict[str, Any]) -> dict[str, Any]:
    """A run folder's config, with what a run now reads."""
    callbacks = config.get("callbacks")
    if not isinstance(callbacks, dict) or "record" in callbacks:
        return config
    for each in callbacks.values():
        if isinstance(each, dict) and "_target_" in each:
            each["_target_"] = str(each["_target_"]).replace("capsnet.training.saving", CALLBACKS)
    callbacks["final_validation"] = {"_target_": f"{CALLBACKS}.FinalValidation"}
    callbacks["last"] = callbacks.pop("last", None)  # which stores what the others have done
    added = dict.fromkeys(["ckpt_path", "init_from", "finetune", "tf32"])
    module = {"module": {"_target_": "capsnet.training.CapsuleModule"}}
    return added | module | config | {"callbacks": ADDED_CALLBACKS | callbacks}


def upgrade_checkpoint(contents: dict[str, Any]) -> None:
    """Change a checkpoint's dictionary to the present format."""
    if contents["capsnet"]["format"] == 1:
        contents["capsnet"] = from_format_1(contents) | {"format": 2}
    if contents["capsnet"]["format"] == 2:
        states = contents.get("callbacks", {})
        contents["capsnet"] |= {"format": 3, "labels": states.pop("Labels", {})}
        schedule = {"released": []} | states.pop("Schedule", {})
        contents["lr_schedulers"] = contents.get("lr_schedulers") or [schedule]
    if contents["capsnet"]["format"] == 3:
        contents["capsnet"] |= {"format": 4, "task": "multiclass"}
    code = dict(contents["capsnet"].get("code", {}))
    contents["capsnet"]["code"] = {
        name: each for name, each in code.items() if each not in REWRITTEN.split()
    }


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


def _digits(data: dict[str, Any]) -> dict[str, "Tensor"]:
    """Which of the bundled digits a model has met in a larger frame, where no fingerprint shows."""
    if str(data.get("_target_")).rpartition(".")[2].removesuffix("DataModule") not in FRAMED_DIGITS:
        return {}
    import torch

    from capsnet.data.splits import bundled_digits

    train, val, test = (split.fingerprints() for split in bundled_digits())
    if data.get("sample"):
        return {"train": train, "val": val}
    return {"train": torch.cat([train, val, test])}


def recover_split(found: "Manifest", prints: np.ndarray, known: dict[str, "Tensor"]) -> "Manifest":
    """The split of the listed images whose fingerprints are `prints`, as a run had it.

    It took its training images in the order of their listing, and then its validation images. All
    others were its test images, unless the files have a test split.
    """
    rows_with = defaultdict(list)
    for row, fingerprint in enumerate(prints.tolist()):
        rows_with[fingerprint].append(row)
    order, maybe_seen, restarts = list[int](), np.zeros(len(found), dtype=bool), list[int]()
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
                maybe_seen[last + 1 : row if row > last else None] = True
                maybe_seen[: row if row < last else 0] = True
            order.append(row)
            splits[row], last, lost = split, row, False
        maybe_seen[last + 1 :] |= lost

    if "val" not in known:
        if len(restarts) > 1:
            raise InputError(
                "Files have been renamed since this run, which stored no split, so its validation "
                "images cannot be told from its training images. Put them back as they were."
            )
        given = [place for place, row in enumerate(order) if found.split[row] == "val"]
        splits[order[[*restarts, *given, len(order)][0] :]] = "val"
    rest, given_test = (splits == "") & ~maybe_seen, found.split == "test"
    if np.sum(given_test & rest) > np.sum(given_test) / 2:  # and not CLASS/test/, which was pooled
        rest &= given_test
    splits[rest] = "test"
    return replace(found, split=splits)[np.array([*order, *np.flatnonzero(rest)], dtype=int)]
