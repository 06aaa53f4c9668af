"""Which code a stored config may name without `trust_code`. It loads without torch."""

import re
from collections.abc import Iterator, Mapping

from capsnet.errors import InputError

# Whole names, not prefixes: a dotted path can lead from one of our modules to any other.
MODELS = """CapsNet CNN EfficientCapsNet Output MatrixCapsNet HomogeneousCapsNet BackboneCapsNet
    BackboneLinear DeepStemCapsNet DeepStemCNN ArrayCapsNet ArrayLinear SequentialCapsNet
    SequentialLinear DeepCaps SegCaps UCaps UNet"""
LAYERS = """Stem PrimaryCapsules DenseCapsules Decoder squash exponential_squash DynamicRouting
    AttentionRouting EMRouting VBRouting SelfRouting InvertedAttentionRouting RandomRouting"""
MODEL_PARTS = [f"capsnet.models.{name}" for name in MODELS.split()]
MODEL_PARTS += [f"capsnet.layers.{name}" for name in LAYERS.split()]
TRAINING_PARTS = re.compile(
    r"(capsnet\.training\.callbacks|lightning\.pytorch\.(callbacks|loggers)|torch\.optim)\.[A-Z]\w+"
    r"|capsnet\.(data\.\w+DataModule|losses\.\w+Loss|analysis\.dashboard\.Dashboard)"
    r"|capsnet\.training\.(CapsuleModule|schedules\.(constant|exponential|one_cycle))"
    r"|lightning\.Trainer"
)
# Any other interpolation may call a resolver, which can expand to a target or read a secret.
REFERENCE = re.compile(
    r"\$\{([\w.]+|hydra:runtime\.output_dir|oc\.env:MLFLOW_TRACKING_URI,sqlite:///mlflow\.db)\}"
)


def require_trusted(config: Mapping[str, object], where: object) -> None:
    if names := list(foreign_code(config)):
        raise InputError(
            f"{where} names code from outside capsnet: {', '.join(names)}. "
            "Opening it runs that code. If you trust it, pass trust_code=true."
        )


def foreign_code(config: Mapping[str, object]) -> Iterator[str]:
    for key, node in config.items():
        for name in _code_in(node):
            if name not in MODEL_PARTS and (key == "model" or not TRAINING_PARTS.fullmatch(name)):
                yield name


def _code_in(node: object) -> Iterator[str]:
    if isinstance(node, Mapping):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from _code_in(child)
    elif isinstance(node, str) and "${" in REFERENCE.sub("", node):
        yield node
