"""What the page must know of a model before its first image, and why a view may not apply."""

from capsnet.analysis.regions import cell_spacing, field_of_view
from capsnet.analysis.tracing import Trace
from capsnet.explorer.pixels import Json
from capsnet.explorer.subject import Subject
from capsnet.models import CapsNet

MOST_ITERATIONS = 10  # unless the model was trained with more


def outline(subject: Subject) -> Json:
    kind = type(subject.model).__name__
    reasons = {
        "pictures": subject.why_no_pictures,
        "examples": subject.why_no_examples,
        "routing": not subject.layers
        and f"{kind} has no routed layer, so there are no votes to follow.",
        "poses": not subject.has_poses
        and f"{kind} gives each class one number and no pose, so there are no dimensions to move.",
        "decoder": not subject.can_decode and _why_no_decoder(subject),
    }
    return {
        "name": subject.name,
        "kind": kind,
        "parameters": sum(each.numel() for each in subject.model.parameters()),
        "shape": subject.shape,
        "classes": subject.class_names,
        "objects": subject.preparation.objects,
        "presence": subject.presence,
        "digits": subject.reads_digits,
        "light": subject.is_light,
        "layers": [_layer(subject, layer) for layer in subject.layers],
        "without": {lack: reason for lack, reason in reasons.items() if reason},
    }


def most_iterations(subject: Subject, layer: Trace) -> int:
    return max(subject.iterations(layer) or 0, MOST_ITERATIONS)


def _why_no_decoder(subject: Subject) -> str:
    reason = "This model has no decoder, so it cannot draw a capsule."
    if hasattr(subject.model, "decode"):
        return f"{reason} To get one, train with loss.reconstruction_weight over 0."
    return reason


def _layer(subject: Subject, layer: Trace) -> Json:
    facts = {
        "name": layer.name,
        "inputs": layer.input_lengths.shape[1],
        "iterations": subject.iterations(layer),
        "most": most_iterations(subject, layer),
        "gives_scores": layer.gives_scores,
        "presence": layer.presence,
    }
    if layer.grid is None:
        return facts
    model, sides = subject.model, zip(subject.shape[1:], layer.grid, strict=True)
    return facts | {
        "spacing": [cell_spacing(model, pixels, cells) for pixels, cells in sides],
        "sees": field_of_view(model) if isinstance(model, CapsNet) else None,
    }
