"""What the page must know before its first image, and why a view may not apply to a model."""

from collections.abc import Sequence

import torch

from capsnet.analysis.regions import cell_spacing, window
from capsnet.analysis.source import SINGULAR
from capsnet.analysis.tracing import Trace
from capsnet.explorer.examples import Examples
from capsnet.explorer.messages import Json
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import PREVIEW
from capsnet.explorer.views.routing import iterations


def describe_model(subject: Subject) -> Json:
    kind, probe = type(subject.model).__name__, subject.probe
    fix = " To get one, train with loss.reconstruction_weight over 0."
    reasons = {
        "pictures": subject.why_no_pictures,
        "examples": subject.why_no_examples,
        "routing": not subject.layers
        and f"{kind} has no routed layer, so there are no votes to follow.",
        "poses": not probe.has_poses
        and f"{kind} gives each class one number and no pose, so there are no dimensions to move.",
        "decoder": not probe.can_decode
        and "This model has no decoder, so it cannot draw a capsule."
        + fix * hasattr(subject.model, "decode"),
    }
    return {
        "name": subject.name,
        "kind": kind,
        "parameters": sum(each.numel() for each in subject.model.parameters()),
        "shape": subject.shape,
        "noun": subject.input.noun,
        "one": SINGULAR.get(subject.input.noun, subject.input.noun),
        "multilabel": subject.task == "multilabel",
        "thresholds": getattr(subject.calibration, "thresholds", None),
        "classes": subject.class_names,
        "objects": subject.preparation.objects,
        "presence": _presence(subject),
        "digits": subject.reads_digits,
        "light": subject.is_light,
        "layers": [_layer(subject, layer) for layer in subject.layers],
        "without": {lack: reason for lack, reason in reasons.items() if reason},
    }


def describe_collection(examples: Examples, subjects: Sequence[Subject]) -> Json:
    models = [number for number, subject in enumerate(subjects) if subject.has(examples)]
    title = examples.source.name
    if examples.are_bundled:
        title = "Bundled digits"
    elif len(subjects) > 1:
        title += f" of {subjects[models[0]].name}"
    classes = [[j, name] for j, name in enumerate(examples.class_names) if len(examples.rows_of(j))]
    return {"title": title, "models": models, "digits": examples.are_bundled, "classes": classes}


def _presence(subject: Subject) -> str:
    """What a class's score is, in a word."""
    capsules, scores = subject.probe.capsules, subject.probe.scores
    if capsules is None or not subject.probe.has_poses:
        return "score"
    if subject.layers and subject.layers[-1].gives_scores:
        return subject.layers[-1].presence
    return "length" if torch.allclose(capsules.norm(dim=2), scores, atol=1e-3) else "score"


def _layer(subject: Subject, layer: Trace) -> Json:
    model, (trained, most) = subject.model, iterations(layer)
    facts = {
        "name": layer.name,
        "inputs": layer.input_lengths.shape[1],
        "iterations": trained,
        "most": most,
        "gives_scores": layer.gives_scores,
        "presence": layer.presence,
    }
    if layer.grid:
        sides = zip(subject.probe.pictures(slice(1), PREVIEW).shape[2:], layer.grid, strict=True)
        facts["spacing"] = [cell_spacing(model, pixels, cells) for pixels, cells in sides]
        facts["sees"] = seen.side if (seen := window(model)) else None
    return facts
