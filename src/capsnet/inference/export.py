"""A model as one ONNX file, checked against ONNX Runtime."""

import json
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError
from capsnet.models import Output

OPSET = 18  # torch's default rises from release to release, and leaves older runtimes behind
TOLERANCE = 1e-3
CHECKED_BATCHES = (1, 77)  # neither is the size that is traced


def to_onnx(model: nn.Module, image_shape: Sequence[int], metadata: Mapping[str, object]) -> bytes:
    """The graph from `images` to `scores` and `capsules`, with `metadata` stored as JSON."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError(
            'Export needs the onnx extra. In the project folder: pip install ".[onnx]"'
        )
    try:
        program = torch.onnx.export(
            model,
            (_probes(2, image_shape),),  # the exporter takes a size of 1 for a constant
            input_names=["images"],
            output_names=Output._fields,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
            custom_translation_table={torch.ops.aten.digamma.default: _digamma},
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"PyTorch cannot export this model: {cause}\n"
            "Keep its forward pass free of branches on tensor values and on the batch size."
        ) from error
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the exporting machine's paths
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph.SerializeToString()


@torch.inference_mode()
def check_onnx(graph: bytes, model: nn.Module, image_shape: Sequence[int]) -> float:
    """Return how far ONNX Runtime's outputs are from the model's, or refuse if that is too far."""
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    differences = []
    for batch in CHECKED_BATCHES:
        images = _probes(batch, image_shape)
        outputs = session.run(Output._fields, {"images": images.numpy()})
        for actual, expected in zip(outputs, model(images), strict=True):
            differences.append((torch.from_numpy(actual) - expected).abs().flatten())
    largest = float(torch.cat(differences).max())
    if not largest <= TOLERANCE:  # true of NaN as well
        raise InputError(
            f"ONNX Runtime differs from PyTorch by {largest:.1e}, over the {TOLERANCE} allowed, "
            "so nothing was written. Check the model for random or unstable operations."
        )
    return largest


def _digamma(x: Any) -> Any:
    """ONNX has no ψ, which VB routing takes of numbers from 1 up.

    Six steps of ψ(x) = ψ(x + 1) − 1/x lead to where the asymptotic series is exact in fp32.
    """
    from onnxscript import opset18

    far = x + 6.0
    series = opset18.Log(far) - far**-1.0 / 2.0 - far**-2.0 / 12.0 + far**-4.0 / 120.0
    return series - sum((x + float(step)) ** -1.0 for step in range(6))


def _probes(count: int, image_shape: Sequence[int]) -> Tensor:
    """Random images, from dense to sparse, so that capsules come both long and short."""
    noise = torch.rand(count, *image_shape, generator=torch.Generator().manual_seed(count))
    return noise ** torch.linspace(1, 20, count).view(-1, 1, 1, 1)
