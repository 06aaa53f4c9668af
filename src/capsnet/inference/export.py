"""A model as one ONNX file, checked against ONNX Runtime."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError
from capsnet.models import Output

OPSET = 18  # torch's default rises from release to release, and leaves older runtimes behind
TOLERANCE = 1e-3
TRACED_BATCH = 2  # the exporter takes a size of 1 for a constant
LARGE_BATCH = 77  # which shows a branch on the batch size
MOST_VALUES = 2**24  # in any one tensor of a checked batch, or the check could take gigabytes

ANY_BATCH = (
    "An exported model must take any batch size. Use x.shape[0] in each forward pass, and not a "
    "number, len(x) or a size kept from an earlier call."
)


def to_onnx(model: nn.Module, image_shape: Sequence[int], metadata: Mapping[str, object]) -> bytes:
    """The graph from `images` to `scores` and `capsules`, with `metadata` stored as JSON."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError(
            'Export needs the onnx extra. In the project folder: pip install ".[onnx]"'
        )
    images = _probes(TRACED_BATCH, image_shape)
    with _running("The model", images), torch.no_grad():
        model(images)
    try:
        program = torch.onnx.export(
            model,
            (images,),
            input_names=["images"],
            output_names=Output._fields,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
            optimize=False,
            custom_translation_table={torch.ops.aten.digamma.default: _digamma},
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"PyTorch cannot export this model: {cause}\n"
            "Keep its forward pass free of branches on tensor values and on the batch size."
        ) from error
    assert program is not None
    _keep_guards(program.model)
    program.optimize()
    graph = program.model_proto
    if not graph.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise InputError(f"This model fixes its batch size. {ANY_BATCH}")
    for node in graph.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the exporting machine's paths
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph.SerializeToString()


def checked_batches(graph: bytes) -> tuple[int, int]:
    """One image, and as many as suit the graph's largest tensor. Neither is the traced size."""
    import onnx

    per_image = 1
    for value in onnx.load_from_string(graph).graph.value_info:
        axes = value.type.tensor_type.shape.dim
        if any(axis.dim_param for axis in axes):  # such as "batch", or "36*batch"
            sizes = " ".join(axis.dim_param or str(axis.dim_value) for axis in axes)
            per_image = max(per_image, math.prod(map(int, re.findall(r"\b\d+", sizes))))
    return 1, max(min(MOST_VALUES // per_image, LARGE_BATCH), TRACED_BATCH + 1)


@torch.inference_mode()
def check_onnx(graph: bytes, model: nn.Module, image_shape: Sequence[int]) -> float:
    """Return how far ONNX Runtime's outputs are from the model's, or refuse if that is too far."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # or it would print each error as well as raise it
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    differences = []
    for batch in checked_batches(graph):
        images = _probes(batch, image_shape)
        if hasattr(model, "input_mean_std"):  # which may be far from 0..1
            mean, std = torch.as_tensor(model.input_mean_std).view(2, -1, *[1] * (images.ndim - 2))
            images = mean + std * images
        with _running("The model", images):
            wanted = model(images)
        with _running("The exported graph", images):
            outputs = session.run(Output._fields, {"images": images.numpy()})
            for actual, expected in zip(outputs, wanted, strict=True):
                actual = torch.from_numpy(actual).view(batch, *expected.shape[1:])
                differences.append((actual - expected).abs().flatten())
    largest = float(torch.cat(differences).max())
    if not largest <= TOLERANCE:  # true of NaN as well
        raise InputError(
            f"ONNX Runtime differs from PyTorch by {largest:.1e}, over the {TOLERANCE} allowed, "
            "so nothing was written. Check the model for random or unstable operations."
        )
    return largest


@contextmanager
def _running(what: str, images: Tensor) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's have no other class in common
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{what} fails on a batch of {len(images)}: {cause}\nDo others work? {ANY_BATCH}"
        ) from error


def _keep_guards(model: Any) -> None:
    """The optimiser would drop the Add in `x / (y + 1e-8)` as one of 0, but it keeps a Sum."""
    from onnxscript import ir, optimizer

    optimizer.inline(model)
    optimizer.fold_constants(model)
    for node in model.graph:
        terms = map(ir.convenience.get_const_tensor, node.inputs if node.op_type == "Add" else ())
        if any(x is not None and x.size == 1 and 0 < abs(x.numpy()) < 1e-6 for x in terms):
            node.op_type = "Sum"


def _digamma(x: Any) -> Any:
    """ONNX has no ψ, which VB routing takes of numbers from 1 up.

    Six steps of ψ(x) = ψ(x + 1) − 1/x lead to where the asymptotic series is exact in fp32.
    """
    from onnxscript import opset18

    far = x + 6.0
    series = opset18.Log(far) - far**-1.0 / 2.0 - far**-2.0 / 12.0 + far**-4.0 / 120.0
    return series - sum((x + float(step)) ** -1.0 for step in range(6))


def _probes(count: int, image_shape: Sequence[int]) -> Tensor:
    """Random images, from dense to sparse for long and short capsules, and in many a blank one."""
    noise = torch.rand(count, *image_shape, generator=torch.Generator().manual_seed(count))
    noise[TRACED_BATCH : TRACED_BATCH + 1] = 0
    return noise ** torch.linspace(1, 20, count).view(-1, *[1] * len(image_shape))
