"""The model card (Mitchell et al., 2019): a page of Markdown that goes with a run's weights."""

import hashlib
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from tabulate import tabulate

from capsnet.core.files import write_atomically
from capsnet.core.quoting import as_markdown
from capsnet.errors import listed
from capsnet.runs.checkpoint import Description
from capsnet.runs.folder import RunFolder
from capsnet.runs.sharing import shared_config, without_folders
from capsnet.tasks.calibration import Calibration

RESULTS = {
    "count": ("Images", ",.0f"),
    "accuracy": ("Accuracy", ".2%"),
    "object_accuracy": ("Accuracy, counting each object", ".2%"),
    "kappa": ("Cohen's kappa", ".4f"),
    "exact_match": ("Exact match", ".2%"),
    "micro_f1": ("Micro-F1", ".2%"),
    "macro_f1": ("Macro-F1", ".2%"),
    "balanced_accuracy": ("Balanced accuracy", ".2%"),
    "auroc": ("AUROC", ".2%"),
    "dice": ("Dice", ".4f"),
    "iou": ("IoU", ".4f"),
    "hd95": ("Hausdorff distance, 95th percentile", ".2f"),
    "ece": ("Expected calibration error", ".4f"),
}
SETTINGS = ["model", "loss", "optimizer", "schedule", "finetune", "init_from", "data", "trainer"]
USE = """Make a file to share with `capsnet-export ckpt_path=RUN output=model.ckpt`. Then:

    capsnet-predict ckpt_path=model.ckpt input=FILES output=answers.csv"""
ONE_RUN = "The figures come from one run, and hold only for {} like its data."
ALWAYS_ANSWERS = "The model gives one of its classes for any input, even one of none."


def write_card(
    folder: RunFolder, model: Description, calibration: Calibration | None, classes: list[list]
) -> None:
    """From a finished run's records. `classes` is the table of classes.csv, if there is one."""
    record, path = folder.read_record(), folder.card
    if path.exists() and _digest(path) != record.get("card"):  # the user has written in it
        path = path.with_stem(f"{path.stem}_{len(record['launches'])}")
    page = _page(model, calibration, record, folder.read_metrics(), classes)
    write_atomically(path, page.encode(errors="backslashreplace"))
    if path == folder.card:
        folder.update_record(card=_digest(path))


def _page(
    model: Description,
    calibration: Calibration | None,
    record: dict[str, Any],
    metrics: dict[str, float],
    classes: list[list],
) -> str:
    config, launch = shared_config(model.config), record["launches"][-1]
    name = str(config["model"]["_target_"]).rpartition(".")[2]
    data = config["data"].get("path") or str(config["data"]["_target_"]).rpartition(".")[2]
    flops, units = record["flops"], "0..1" if model.input.is_picture else "the data's own units"
    units = "patches of normalised scans" if model.task == "segmentation" else units
    facts = {
        "Input": f"{'×'.join(map(str, model.image_shape))}, in {units}",
        "Classes": f"{len(model.class_names)}: {listed(model.class_names, 100)}",
        "Parameters": f"{record['parameters']:,}",
        "FLOPs to classify an image": "Not counted" if flops is None else f"{flops:,}",
        "Training images": f"{len(model.fingerprints['train']):,}",
        "Training": f"{metrics['train/epochs']:.3g} epochs in {metrics['train/seconds']:,.0f} s, "
        f"seed {record['seed']}",
        "Hardware": "{processes} × {device}, on {cpu}".format(**launch["hardware"]),
        "Versions": ", ".join(f"{k} {v}" for k, v in launch["versions"].items() if v),
        "Commit": launch["commit"] or "None",
    }
    limits = [ONE_RUN.format(model.input.noun), *[ALWAYS_ANSWERS] * (model.task == "multiclass")]
    limits += [_without_paths(each, model.config) for each in record["warnings"]]
    settings = OmegaConf.to_yaml({key: config[key] for key in SETTINGS if config.get(key)})
    parts = [
        f"# Model card: {as_markdown(name)} on {as_markdown(str(data).removesuffix('DataModule'))}",
        _table([["Fact", "Value"], *facts.items()]),
        "## Results",
        _results(metrics),
        *(["By class, on the test set:", _table(classes)] if classes else []),
        "## Use",
        USE.replace("answers.csv", "masks") if model.task == "segmentation" else USE,
        _probabilities(calibration),
        "## Limits",
        "\n".join(f"- {as_markdown(each)}" for each in limits),
        "## Settings",
        textwrap.indent(settings, "    "),  # a code block that no text can end
    ]
    return "\n\n".join(parts)


def _results(metrics: dict[str, float]) -> str:
    rows = []
    for metric, (words, style) in RESULTS.items():
        values = [metrics.get(f"{stage}/{metric}") for stage in ("val", "test")]
        if values != [None, None]:
            rows.append([words, *("" if x is None else format(x, style) for x in values)])
    return _table([["Metric", "Validation", "Test"], *rows]) if rows else "See metrics.json."


def _probabilities(calibration: Calibration | None) -> str:
    if calibration is None:
        return "The model is not calibrated: its scores are no probabilities."
    return (
        f"Its probabilities are calibrated on {calibration.images:,} validation images. An answer "
        f"is marked unsure below a probability of {calibration.unsure_below:.4f}."
    )


def _without_paths(text: str, config: dict[str, Any]) -> str:
    paths = [config["data"].get("path"), config.get("init_from"), config.get("ckpt_path")]
    paths += config.get("paths", {}).values()
    for path in sorted(map(str, filter(None, paths)), key=len, reverse=True):
        text = text.replace(path, without_folders(path))
    return text


def _table(rows: Sequence[Sequence[Any]]) -> str:
    style = ".4f" if "hd95" in rows[0] else ".2%"
    header, *cells = (
        [as_markdown(format(x, style) if isinstance(x, float) else x) for x in row] for row in rows
    )
    return tabulate(cells, header, "github", disable_numparse=True)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
