"""What every model and routing in conf/ must do on a GPU, as far as a CPU can show it."""

from collections import defaultdict
from functools import partial

import pytest
import torch
from hydra.utils import instantiate
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from capsnet.cli.command import CONF
from capsnet.core.internals import batch_norms
from capsnet.data import SampleDataModule
from capsnet.layers import layout
from capsnet.layers.routing.contract import offer
from capsnet.models.running import can_decode
from capsnet.training import build

MODELS = [f"model={file.stem}" for file in sorted((CONF / "model").glob("*.yaml"))]
ROUTINGS = [f"routing={file.stem}" for file in sorted((CONF / "routing").glob("*.yaml"))]
# A convolutional capsule layer and a class layer, on normalised primary capsules.
ON_A_GRID = [f"model=matrix_shallow model.types=[3] {each}" for each in ROUTINGS]
DENSE = [f"model=capsnet_small {each}" for each in ROUTINGS]
FUSED_NORMS = "model=backbone model.backbone=test_efficientnet"
SHAPE = (3, 23, 22)


class Recorded(TorchDispatchMode):
    """The name of each operator that runs, with the tensors that it takes and those it gives."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if op.namespace == "aten":
            tensors = ([*filter(torch.is_tensor, tree_leaves(x))] for x in ((args, kwargs), result))
            self.calls.append((op.overloadpacket.__name__, *tensors))
        return result

    def of(self, *words):
        return [call for call in self.calls if any(word in call[0] for word in words)]


@pytest.fixture
def model_of(config):
    return lambda choice: instantiate(
        config(*choice.split()).model, image_shape=SHAPE, num_classes=4, _convert_="all"
    )


@pytest.fixture(scope="module")
def digits():
    return SampleDataModule()


@pytest.mark.parametrize("choice", [*MODELS, *ON_A_GRID])
def test_training_compiles_one_graph_for_all_its_steps(config, digits, monkeypatch, choice):
    graphs = []
    options = {"fullgraph": True, "backend": lambda graph, _: graphs.append(graph) or graph}
    monkeypatch.setattr(torch, "compile", partial(torch.compile, **options))
    torch.compiler.reset()
    settings = config(*choice.split(), "data=mnist_sample", "compile=true")
    model, _ = build.model(settings, digits, build.loss(settings, digits))
    for _ in range(2):
        model.train()(torch.rand(2, 1, 28, 28))  # as the fine-tuning callback does in each step
    assert len(graphs) == 1


@pytest.mark.parametrize("choice", [*MODELS, FUSED_NORMS, "model=matrix_shallow routing=vb"])
def test_on_mps_batch_norm_and_pooling_get_contiguous_tensors(model_of, monkeypatch, choice):
    model = model_of(choice).double()
    images = torch.rand(2, *SHAPE[1:], SHAPE[0]).double().permute(0, 3, 1, 2)
    for layer in model.modules():
        layer.fast = False  # as on MPS

    def gradients():
        scores, capsules = model(images)
        loss = scores[:, 0].sum() + capsules.mT.sin().sum()
        return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)

    expected = gradients() if batch_norms(model) else None
    monkeypatch.setattr(layout, "CONTIGUOUS_ON", "cpu")
    with Recorded() as recorded:
        actual = gradients()
    if batch_norms(model):
        assert len(recorded.of("batch_norm_backward")) == len(batch_norms(model))
        assert_close(actual, expected)
    assert recorded.of("convolution")[0][1][0].is_contiguous()
    for name, taken, _ in recorded.of("batch_norm", "pool"):
        taken = taken[1:] if "pool" in name and "backward" in name else taken
        assert all(x.is_contiguous() for x in taken), (name, [(x.shape, x.stride()) for x in taken])


def move_to_fake_gpu(model):
    for layer in model.modules():
        for name, x in [
            *layer.named_parameters(recurse=False),
            *layer.named_buffers(recurse=False),
        ]:
            fake = torch.empty(x.shape, dtype=x.dtype, device="cuda")
            setattr(layer, name, nn.Parameter(fake) if isinstance(x, nn.Parameter) else fake)


@torch.no_grad()
def backward_by_hand(loss):
    """A gradient for each leaf, with no sums. Autograd's engine would ask a GPU for its streams."""
    nodes, grads, leaves = [loss.grad_fn], defaultdict(dict), {}
    for node in nodes:  # which grows
        nodes += {each for each, _ in node.next_functions if each and each not in nodes}
    grads[loss.grad_fn][0] = torch.ones_like(loss)
    for node in sorted(nodes, key=lambda x: (hasattr(x, "variable"), -x._sequence_nr())):
        if hasattr(node, "variable"):
            leaves[node.variable] = grads[node][0]
            continue
        results = node(*map(grads[node].get, range(len(node._input_metadata))))
        results = results if isinstance(results, tuple) else [results]
        for (earlier, place), grad in zip(node.next_functions, results, strict=True):
            if earlier and grad is not None:
                like = earlier._input_metadata[place]
                grads[earlier][place] = grad.sum_to_size(like.shape).to(like.dtype)
    return leaves


def step_on_fake_gpu(model, loss, dtype, monkeypatch):
    """The operators of a step under CUDA's autocast, and the step's results."""
    # Or autocast would turn itself off.
    monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
    with FakeTensorMode():  # whose tensors have no values, so a wait for one raises
        move_to_fake_gpu(model)
        images = torch.empty(2, *SHAPE, device="cuda")
        labels = torch.empty(2, 1, dtype=torch.int64, device="cuda")
        with Recorded() as recorded:
            with torch.autocast("cuda", dtype):
                scores, capsules = model(images)
                draws = loss.reconstruction_weight and can_decode(model)
                drawn = model.decode(capsules, labels) if draws else None
                labels = labels if scores.ndim == 2 else labels.new_empty(2, *SHAPE[1:])
                terms = offer(loss, scores, labels, drawn, images[:, None], capsules=capsules)
            gradients = backward_by_hand(terms["loss"])
    return recorded, [scores, *terms.values(), *gradients.values()]


@pytest.mark.skipif(
    not hasattr(torch._C, "_ensureCUDADeviceGuardSet"), reason="this torch would abort with no GPU"
)
@pytest.mark.parametrize(
    ("choice", "dtype"),
    [(each, torch.float16) for each in (*MODELS, *DENSE, *ON_A_GRID)]
    + [(each, torch.bfloat16) for each in ON_A_GRID],
    ids=str,
)
def test_a_step_under_cuda_autocast(model_of, config, digits, monkeypatch, choice, dtype):
    loss = build.loss(config(*choice.split()), digits)
    recorded, results = step_on_fake_gpu(model_of(choice), loss, dtype, monkeypatch)

    assert {given[0].dtype for *_, given in recorded.of("convolution")} == {dtype}
    assert recorded.of("convolution_backward")
    assert {x.dtype for x in results} == {torch.float32}
    for name, _, given in recorded.of("vector_norm", "softmax", "logsumexp"):
        assert "backward" in name or given[0].dtype == torch.float32, name
    for name, taken, given in recorded.calls:  # a CPU's scalar goes along with a kernel's launch
        assert not any(x.is_cpu and (x.ndim or "copy" in name) for x in taken + given), name


def test_more_iterations_build_no_more_window_indices(model_of):
    model = model_of("model=matrix_shallow model.fast=false routing=em")
    with Recorded() as recorded:
        model(torch.rand(2, *SHAPE))
    assert len(recorded.of("arange")) == 4  # positions and types, for the votes and the routing
