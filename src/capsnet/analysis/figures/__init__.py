"""One function for each picture, shared by the dashboard, the command and the notebooks."""

import math
from collections.abc import Callable
from functools import partial

from capsnet.analysis.figures.confusion import confusion_matrix
from capsnet.analysis.figures.curves import History, learning_curves
from capsnet.analysis.figures.curves import detection_curves as detection_curves
from capsnet.analysis.figures.curves import robustness_curves as robustness_curves
from capsnet.analysis.figures.decoding import mistakes, perturbations, reconstructions, separation
from capsnet.analysis.figures.regions import regions
from capsnet.analysis.figures.reliability import reliability
from capsnet.analysis.figures.routing import routing_health, routing_map
from capsnet.analysis.figures.thresholds import precision_recall_curves, roc_curves
from capsnet.analysis.figures.tiles import strip as strip
from capsnet.analysis.figures.viewpoints import viewpoints
from capsnet.analysis.observations import Observations, is_photo
from capsnet.analysis.picture import Picture
from capsnet.analysis.routing import Health


def gallery(
    seen: Observations,
    health: Health | None = None,
    history: History | None = None,
    label: int | None = None,
) -> dict[str, Callable[[], Picture]]:
    """How to draw each figure that applies, by name. `label` is the class to take examples of."""
    figures: dict[str, Callable[[], Picture]] = {}
    if history and "train/loss" in history:
        figures["learning_curves"] = partial(learning_curves, history)
    figures["confusion_matrix"] = partial(confusion_matrix, seen)
    figures["reliability"] = partial(reliability, seen)
    if seen.labels.ndim == 1:
        figures["roc_curves"] = partial(roc_curves, seen)
        figures["precision_recall_curves"] = partial(precision_recall_curves, seen)
        figures["mistakes"] = partial(mistakes, seen)
        # A layer has an accuracy if it gives the scores and its routing has `steps`.
        cells = math.prod(health.grid or ()) if health and health.accuracy else 0
        if cells > 1 and is_photo(seen.images):
            figures["regions"] = partial(regions, seen)
        if seen.can_decode:
            figures["reconstructions"] = partial(reconstructions, seen)
            figures["perturbations"] = partial(perturbations, seen, seen.typical(label))
        if seen.has_poses:
            figures["viewpoints"] = partial(viewpoints, seen, seen.typical(label))
    elif seen.can_decode:
        figures["separation"] = partial(separation, seen)
    for number, layer in enumerate(health.layers if health else []):
        suffix = "" if layer is health else f"_{layer.name}"
        figures[f"routing_health{suffix}"] = partial(routing_health, layer)
        if layer.couplings:
            example = seen.contested(label)
            figures[f"routing_map{suffix}"] = partial(routing_map, seen, example, number)
    return figures
