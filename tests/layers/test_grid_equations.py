"""The layers on one to three axes against loops over their equations, and their depth."""

from itertools import product

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from capsnet.errors import InputError
from capsnet.layers import (
    CapsuleCell,
    ClassCapsules,
    ClassIndependentDecoder,
    ConvBlock,
    ConvCapsules,
    DynamicRouting,
    EMRouting,
    PrimaryCapsules,
    UnroutedCapsules,
    squash,
)
from tests import reference_grid
from tests.layers.compare import loss

GRIDS = {  # the sides, then the kernel, stride, padding, dilation, and any output padding
    "series": ((11,), (4,), (3,), (2,), (2,)),
    "series, transposed": ((5,), (4,), (3,), (1,), (1,), (2,)),
    "picture": ((5, 4), (3, 2), (2, 1), (1, 0), (1, 2)),
    "picture, with unseen children": ((5, 7), (2, 1), (3, 2), (0, 0), (1, 1)),
    "picture, transposed": ((3, 2), (3, 2), (2, 3), (1, 0), (2, 1), (1, 0)),
    "volume": ((3, 4, 3), (2, 3, 2), (1, 2, 2), (0, 1, 1), (2, 1, 1)),
    "volume, transposed": ((2, 1, 3), (2, 3, 2), (2, 1, 2), (0, 1, 1), (1, 1, 1), (1, 0, 0)),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def described(name):
    """The sides, the reference's geometry, and the layers' arguments."""
    sides, size, stride, padding, dilation, *more = GRIDS[name]
    common = {"stride": stride, "padding": padding, "dilation": dilation}
    common |= {"transposed": bool(more), "output_padding": more[0] if more else 0}
    return sides, common | {"size": size}, common | {"kernel_size": size}


def capsules(*shape):
    return squash(torch.randn(*shape, dtype=torch.float64)).requires_grad_()


def assert_same_with_gradients(actual, expected, *wanted):
    results = ([y, *torch.autograd.grad(loss(y), wanted)] for y in (actual, expected))
    assert_close(*results, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("summed", [False, True], ids=["per place", "summed"])
@pytest.mark.parametrize("name", GRIDS)
def test_routed_capsules(name, summed, caplog):
    sides, geometry, options = described(name)
    layer = ConvCapsules(2, 3, 2, 5, **options, summed=summed, norm=False, weight_std=0.7).double()
    u = capsules(2, *sides, 2, 3)
    expected = torch.stack([reference_grid.routed(x, layer.weight, geometry, summed) for x in u])
    slopes = torch.autograd.grad(loss(expected), [u, layer.weight])
    assert layer.grid(*sides) == expected.shape[1:-2]
    for layer.fast in False, True:
        assert_close(output := layer(u), expected, rtol=1e-9, atol=1e-10)
        assert_close(torch.autograd.grad(loss(output), [u, layer.weight]), slopes)
    assert "plain form" not in caplog.text


@pytest.mark.parametrize("summed", [False, True])
def test_the_norm_scales_each_positions_totals_in_every_iteration(summed):
    sides, geometry, options = described("picture")
    layer = ConvCapsules(2, 3, 2, 5, **options, summed=summed, norm=True, weight_std=0.7).double()
    u = capsules(1, *sides, 2, 3)
    for layer.fast in False, True:
        expected = reference_grid.routed(u[0], layer.weight, geometry, summed, norm=True)
        assert_same_with_gradients(layer(u)[0], expected, u, layer.weight)


@pytest.mark.parametrize("summed", [False, True])
def test_bf16_autocast_through_two_layers(summed):
    layers = UnroutedCapsules(2, 3, 2, 5), ConvCapsules(2, 5, 2, 5, summed=summed, norm=True)
    stack, u = nn.Sequential(*layers), squash(torch.randn(2, 6, 6, 2, 3))
    with torch.autocast("cpu", torch.bfloat16):
        rounded = stack(u)
    assert_close(rounded, stack(u), rtol=0, atol=0.03)


@pytest.mark.parametrize("summed", [False, True])
def test_matrix_poses_with_shared_types(summed):
    sides, geometry, options = described("picture")
    options |= {"summed": summed, "norm": False, "weight_std": 0.7, "fast": False}
    layer = ConvCapsules(3, 4, 2, 4, **options, matrix=True, share_types=True).double()
    assert layer.weight.shape == (6, 2, 2, 2)
    # A pose M, read row by row, becomes M W.
    linear = [[torch.block_diag(w[:, j], w[:, j]) for j in range(2)] for w in layer.weight]
    weight = torch.stack([torch.stack(each, dim=1) for each in linear for _ in range(3)])
    u = capsules(1, *sides, 3, 4)
    expected = reference_grid.routed(u[0], weight, geometry, summed)
    assert_same_with_gradients(layer(u)[0], expected, u, layer.weight)


@pytest.mark.parametrize("name", GRIDS)
def test_unrouted_capsules(name):
    sides, geometry, options = described(name)
    layer = UnroutedCapsules(2, 3, 3, 5, **options, norm=False).double()
    u = capsules(1, *sides, 2, 3)
    expected = reference_grid.unrouted(u[0].flatten(-2), layer.conv, geometry, 5)
    assert_same_with_gradients(layer(u)[0], expected, u, *layer.parameters())


@pytest.mark.parametrize("name", ["series", "picture", "volume"])
def test_primary_capsules_pad_and_keep_their_grid(name):
    sides, geometry, options = described(name)
    del options["transposed"], options["output_padding"]
    layer = PrimaryCapsules(3, 2, 5, **options, flatten=False).double()
    features = torch.randn(1, 3, *sides, dtype=torch.float64)
    expected = reference_grid.unrouted(features[0].movedim(0, -1), layer.conv, geometry, 5)
    assert_close(layer(features)[0], expected)
    assert layer.grid(*sides) == expected.shape[:-2]
    layer.flatten = True
    assert_close(layer(features)[0], expected.flatten(0, -2))


@pytest.mark.parametrize("sides", [(5,), (2, 3), (2, 1, 3)])
def test_class_capsules_add_each_coordinate(sides):
    layer, u = ClassCapsules(sides, 2, 3, 4, 5).double(), capsules(1, *sides, 2, 3)
    votes = layer.votes(u).view(*sides, 2, 4, 5)
    for place, i, j in product(product(*map(range, sides)), range(2), range(4)):
        vote = u[0][place][i] @ layer.weight[i, :, j]
        vote[: len(sides)] += (torch.tensor(place) + 0.5) / torch.tensor(sides) - 0.5
        assert_close(votes[place][i, j], vote, rtol=0, atol=1e-6)


def test_a_cell_adds_its_skip_to_two_layers():
    cell = CapsuleCell(2, 3, 2, 4, routing=DynamicRouting(), norm=False).double()
    u, same = capsules(1, 5, 3, 2, 3), {"size": (3, 3), "padding": (1, 1), "dilation": (1, 1)}
    halving, same = (same | {"stride": (n, n), "transposed": False} for n in (2, 1))
    main = entry = reference_grid.unrouted(u[0].flatten(-2), cell.entry.conv, halving, 4)
    for layer in cell.main:
        main = reference_grid.unrouted(main.flatten(-2), layer.conv, same, 4)
    skip = reference_grid.routed(entry, cell.skip.weight.repeat_interleave(2, 0), same, summed=True)
    assert_close(cell(u)[0], main + skip)


@pytest.mark.parametrize("shape", [(2, 13), (3, 19, 22), (1, 5, 9, 7)])
def test_the_class_independent_decoder_sees_only_the_chosen_vector(shape):
    decoder, poses = ClassIndependentDecoder(6, shape), torch.randn(2, 4, 6)
    drawn = decoder(poses, torch.tensor([[0, 3], [2, 1]]))
    assert drawn.shape == (2, 2, *shape)
    assert_close(decoder(poses[:1, 3:], torch.tensor([[0]]))[0, 0], drawn[0, 1])
    assert not torch.equal(drawn[0, 0], drawn[0, 1])


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (2, 2), (4, 2), (5, 3), (1, 2)])
def test_same_padding_divides_or_multiplies_by_the_stride(size, stride):
    assert ConvCapsules(1, 2, 1, 2, size, stride, "same").grid(6, 12) == (6 // stride, 12 // stride)
    up = ConvCapsules(1, 2, 1, 2, size, stride, "same", transposed=True, summed=True, fast=False)
    assert up(torch.rand(1, 3, 4, 1, 2)).shape[1:3] == (3 * stride, 4 * stride)


def test_a_wide_block_gives_the_same_by_its_fast_form(went_fast):
    block, x = ConvBlock(32, 32, pool=2).double(), torch.randn(8, 32, 15, 16).double()
    maps = nn.functional.conv2d(x.requires_grad_(), block.conv.weight, padding=1)
    pooled = nn.functional.max_pool2d(maps, 2, ceil_mode=True)
    expected = nn.functional.batch_norm(pooled, None, None, training=True).relu()
    assert_same_with_gradients(block(x), expected, x)
    assert (went_fast, block.grid(15, 16)) == ({"primary"}, (8, 8))


STACKS = {
    "per place": lambda *sizes: ConvCapsules(*sizes, 3, 1, 1, fast=False),
    "uniform": lambda *sizes: ConvCapsules(*sizes, 3, 1, 1, DynamicRouting(1), fast=False),
    "1×1": lambda *sizes: ConvCapsules(*sizes, 1, fast=False),
    "3×1": lambda *sizes: ConvCapsules(*sizes, (3, 1), 1, "same", fast=False),
    "with the norm": lambda *sizes: ConvCapsules(*sizes, 3, 1, 1, norm=True, fast=False),
    "summed": lambda *sizes: ConvCapsules(*sizes, 3, 1, 1, summed=True, fast=False),
    "unrouted": lambda *sizes: UnroutedCapsules(*sizes, 3, 1, 1),
    "cells": lambda *sizes: CapsuleCell(*sizes, stride=1),
}


@pytest.mark.parametrize("sizes", [(8, 8), (4, 16)], ids=str)
@pytest.mark.parametrize("name", STACKS)
@torch.no_grad()
def test_lengths_neither_fade_nor_saturate_through_sixteen_layers(name, sizes):
    u = squash(torch.randn(2, 6, 6, *sizes) / sizes[1] ** 0.5)
    for _ in range(16):
        u = STACKS[name](*sizes, *sizes).eval()(u)
        assert 0.2 < u.norm(dim=-1).mean() < 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": 4}, "axes must be 1, 2 or 3"),
        ({"kernel_size": (3, 3), "stride": (1, 1, 1)}, "one for each of 2 axes"),
        ({"dilation": 0}, "dilation must be"),
        ({"padding": "valid"}, "padding must be"),
        ({"kernel_size": 2, "padding": "same"}, "odd kernel_size"),
        ({"output_padding": 1}, "needs transposed=True"),
        ({"summed": True, "routing": EMRouting()}, "cannot take summed votes"),
    ],
)
def test_a_wrong_geometry_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ConvCapsules(2, 4, 2, 4, **options)
