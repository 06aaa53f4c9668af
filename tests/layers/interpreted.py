"""The Triton kernels against the equations. test_triton.py runs this under Triton's interpreter."""

import os

import torch

from capsnet.layers import DenseCapsules, DynamicRouting, squash
from capsnet.layers.fast import forms
from capsnet.layers.fast.kernels import gpu
from tests import reference
from tests.layers.compare import error, results

CASES = [  # the batch, the layer's sizes, and the routing's options
    (9, (17, 2, 3, 5), {"bias": 0.1}),
    (2, (3, 8, 10, 16), {"iterations": 2, "none_of_these": True}),
    (5, (2, 3, 2, 1), {"detach": True}),
    (1, (1, 1, 1, 3), {"iterations": 1}),
]


def check(batch, sizes, options):
    layer = DenseCapsules(*sizes, DynamicRouting(**options), weight_std=0.5).double()
    u = squash(torch.randn(sizes[1], sizes[0], batch, dtype=torch.float64).permute(2, 1, 0))
    options = options | {"bias": layer.routing.bias}
    expected = results(layer, u, lambda u: reference.dense_capsules(u, layer.weight, **options))
    for dtype, tolerance in (torch.float64, 1e-10), (torch.float32, 1e-4):
        actual = results(layer.to(dtype), u.to(dtype), lambda u: forms.dense_on_gpu(layer, u))
        assert error(actual, expected) < tolerance, (sizes, dtype)


def check_that_a_layer_takes_it_under_autocast():
    layer, u = DenseCapsules(2, 2, 3, 2), torch.rand(3, 2, 2).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        assert forms.for_dense(layer, u, DenseCapsules) is forms.dense_on_gpu
        actual = layer(u)
    assert actual.dtype == torch.float32
    assert error([actual], [reference.dense_capsules(u.float(), layer.weight)]) < 1e-5


if __name__ == "__main__":
    torch.manual_seed(0)
    gpu.DEVICE, os.environ[gpu.SWITCH] = "cpu", "1"
    for case in CASES:
        check(*case)
    check_that_a_layer_takes_it_under_autocast()
