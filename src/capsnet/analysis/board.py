"""Writing to TensorBoard's tabs."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from torch.nn.functional import interpolate, pad
from torch.utils.tensorboard import SummaryWriter

from capsnet.analysis.observations import Observations, classes_of, sample
from capsnet.analysis.routing import Health

PROJECTED = 1000  # images
THUMBNAIL = 32  # pixels; a thousand make a sheet that any browser can hold


def write_layout(writer: SummaryWriter, terms: Iterable[str]) -> None:
    """Fill the custom scalars tab. Its entries are patterns for the names of scalars."""
    paired = {name: ["Multiline", [f"(train|val)/{name}$"]] for name in ["accuracy", *terms]}
    routing = {
        name.replace("_", " "): ["Multiline", [f"routing/{name}"]]
        for name in ("distance_from_uniform", "accuracy", "dead_capsules")
    }
    writer.add_custom_scalars({"Training and validation": paired, "Routing": routing})


def write_config(writer: SummaryWriter, config: Mapping[str, Any], step: int) -> None:
    """Fill the text tab."""
    block = textwrap.indent(OmegaConf.to_yaml(dict(config)), "    ")  # Markdown's code block
    writer.add_text("config", block, step)


def write_histograms(
    writer: SummaryWriter, seen: Observations, health: Health | None, step: int
) -> None:
    values = {"lengths/true_class": seen.scores[seen.marks]}
    values["lengths/other_classes"] = seen.scores[~seen.marks]
    if health is not None:
        values["lengths/primary"] = health.layers[0].input_lengths
        for layer in health.layers:
            group = "couplings" if layer is health else f"couplings/{layer.name}"
            for number, couplings in enumerate(layer.couplings, start=1):
                values[f"{group}/iteration_{number}"] = couplings
    for name, each in values.items():
        if each.numel():  # a sample of multi-label data may hold no label
            writer.add_histogram(name, each, step, bins=50)


def write_projector(writer: SummaryWriter, seen: Observations) -> None:
    """Give the projector each image's class capsules, end to end, and a thumbnail."""
    if seen.capsules is None:
        return
    rows = sample(len(seen), PROJECTED)
    names = [re.sub(r"\s", " ", name) for name in seen.class_names]  # they go in a TSV file
    truths, answers = (
        [" + ".join(names[j] for j in sorted(classes_of(row))) or "(none)" for row in labels]
        for labels in (seen.labels[rows], seen.predictions[rows])
    )
    outcomes = ["wrong" if each else "right" for each in seen.wrong[rows]]
    metadata = list(map(list, zip(truths, answers, outcomes, strict=True)))

    images = torch.cat([seen.pictures(some, THUMBNAIL) for some in rows.split(32)])
    if images.shape[1] != 3:
        images = images.mean(dim=1, keepdim=True)
    height, width = images.shape[2:]
    side = max(height, width)  # the projector takes squares only
    images = pad(images, [0, side - width, 0, side - height])
    if side > THUMBNAIL:
        images = interpolate(images, THUMBNAIL, mode="area")

    # A run that is trained on replaces its points, and the writer objects to finding them.
    shutil.rmtree(Path(writer.get_logdir(), "00000", "class_capsules"), ignore_errors=True)
    writer.add_embedding(
        seen.capsules[rows].flatten(1),
        metadata,
        images,
        tag="class_capsules",
        metadata_header=["label", "predicted", "outcome"],
    )
