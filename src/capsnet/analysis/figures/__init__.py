"""One function for each picture, shared by the dashboard, the command and the notebooks."""

import math
from collections.abc import Callable, Container
from functools import partial

from capsnet.analysis.figures.confusion import confusion_matrix
from capsnet.analysis.figures.curves import History, learning_curves
from capsnet.analysis.figures.curves import detection_curves as detection_curves
from capsnet.analysis.figures.curves import robustness_curves as robustness_curves
from capsnet.analysis.figures.decoding import mistakes, perturbations, reconstructions, separation
from capsnet.analysis.figures.regions import regions
from capsnet.analysis.figures.reliability import reliability
from capsnet.analysis.figures.routing import routing_health, routing_map
from capsnet.analysis.figures.scene import scene_map
from capsnet.analysis.figures.thresholds import precision_recall_curves, roc_curves
from capsnet.analysis.figures.tiles import label_sets
from capsnet.analysis.figures.tiles import strip as strip
from capsnet.analysis.figures.viewpoints import viewpoints
from capsnet.analysis.observations import Observations, is_photo
from capsnet.analysis.picture import Picture
from capsnet.analysis.routing import Health
from capsnet.core.labels import is_multilabel

NEEDS = {
    "one label for each example": ["confusion_matrix", "reliability", "mistakes"],
    "a decoder and one label": ["reconstructions", "perturbations"],
    "pictures, poses and one label": ["viewpoints"],
    "a grid of capsules on a series, a flat array or a picture of 64 px": ["regions"],
    "a routed layer": ["routing_map"],
}


def gallery(
    seen: Observations,
    health: Health | None = None,
    history: History | None = None,
    label: int | None = None,
) -> dict[str, Callable[[], Picture]]:
    """How to draw each figure that applies, by name. `label` is the class to take examples of."""
    figures: dict[str, Callable[[], Picture]] = {}
    if history and "train/loss" in history:
        figures["learning_curves"] = partial(learning_curves, history, seen.source)
    has_sets, is_picture = is_multilabel(seen.labels), seen.source.input.is_picture
    for draw in [label_sets] if has_sets else [confusion_matrix, reliability]:
        figures[draw.__name__] = partial(draw, seen)
    if has_sets or seen.labels.ndim == 1:
        figures["roc_curves"] = partial(roc_curves, seen)
        figures["precision_recall_curves"] = partial(precision_recall_curves, seen)
        if not has_sets:
            figures["mistakes"] = partial(mistakes, seen)
        # A layer has an accuracy if it gives the scores and its routing has `steps`.
        cells = math.prod(health.grid or ()) if health and health.accuracy else 0
        if cells > 1 and (is_photo(seen.images) or not is_picture):
            figures["regions"] = partial(regions, seen)
        if seen.can_decode and not has_sets:
            figures["reconstructions"] = partial(reconstructions, seen)
            figures["perturbations"] = partial(perturbations, seen, seen.typical(label))
        if seen.has_poses and is_picture and not has_sets:
            figures["viewpoints"] = partial(viewpoints, seen, seen.typical(label))
    elif seen.can_decode:
        figures["separation"] = partial(separation, seen)
    if hasattr(seen.data, "label_map"):
        figures["scene_map"] = partial(scene_map, seen)
    for number, layer in enumerate(health.layers if health else []):
        suffix = "" if layer is health else f"_{layer.name}"
        figures[f"routing_health{suffix}"] = partial(routing_health, layer)
        if layer.couplings:
            example = seen.contested(label)
            figures[f"routing_map{suffix}"] = partial(routing_map, seen, example, number)
    return figures


def omissions(seen: Observations, drawn: Container[str]) -> list[str]:
    """Lines that say why arrays or multi-label data get fewer figures than pictures do."""
    is_usual = seen.source.input.is_picture and not is_multilabel(seen.labels)
    lacks = {need: ", ".join(x for x in names if x not in drawn) for need, names in NEEDS.items()}
    return [f"Left out: {x} (needs {need})" for need, x in lacks.items() if x and not is_usual]
