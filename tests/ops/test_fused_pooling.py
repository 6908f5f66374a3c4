"""The kernels that train a PointNet in bfloat16, against torch's own layers in double precision."""

import copy
import shutil
from itertools import pairwise

import pytest
import torch
from torch import nn

from davnet.layers import BallPooling
from davnet.ops import cuda, fused_pooling
from davnet.ops.cuda import compiler
from tests.emulator import emulated


def layers(widths):
    norms = [nn.BatchNorm1d(width) for width in widths]
    for norm in norms:
        nn.init.normal_(norm.weight), nn.init.normal_(norm.bias, 0.5, 0.5)
    linears = [nn.Linear(a, b, bias=False) for a, b in pairwise(widths)]
    return nn.ModuleList([nn.ModuleList(norms), nn.ModuleList(linears)])


def rounded(tensor):
    """With the gradient of the identity. Without it, other rows would win the maximum."""
    return tensor + (tensor.bfloat16().to(tensor.dtype) - tensor).detach()


def in_torch(values, size, norms, linears):
    for norm, linear in zip(norms, linears, strict=False):
        values = rounded(norm(values).relu()) @ rounded(linear.weight).T
        values = values if linear is linears[-1] else rounded(values)
    return norms[-1](values).relu().unflatten(0, (-1, size)).max(dim=1).values


def fused(values, size, norms, linears):
    return fused_pooling.pool(values, size, [each.weight for each in linears], list(norms))


def results(pool, values, size, network, upstream):
    pooled = pool(values.requires_grad_(), size, *network)
    gradients = torch.autograd.grad(pooled, [values, *network.parameters()], upstream.to(pooled))
    return [each.detach().double().cpu() for each in (pooled, *gradients, *network.buffers())]


def large(*case):
    return [case] * torch.cuda.is_available()


@pytest.mark.parametrize(
    ("groups", "size", "widths"),
    [
        (69, 16, (24, 56)),
        (5, 64, (16, 16, 32)),
        *large(4001, 64, (64, 64, 128)),
        *large(4001, 32, (128, 128, 256)),
        *large(4001, 16, (112, 224)),
        *large(4001, 32, (64, 96, 128)),
    ],
)
def test_values_gradients_and_statistics_match_torchs_layers(each_order, groups, size, widths):
    network, values = layers(widths), (torch.randn(groups * size, widths[0]) + 1).bfloat16()
    upstream = torch.randn(groups, widths[-1]).bfloat16()
    expected = results(
        in_torch,
        values.to(each_order.device, torch.float64),
        size,
        copy.deepcopy(network).to(each_order.device, torch.float64),
        upstream,
    )
    found = results(fused, values.to(each_order.device), size, network.to(each_order.device), upstream)
    errors = [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]
    assert errors[0] < 0.005
    assert max(errors) < 0.08


def test_a_nan_is_not_lost(backend):
    values = torch.randn(64, 24).bfloat16()
    values[5, 3] = torch.nan
    assert fused(values.to(backend.device), 16, *layers((24, 56)).to(backend.device)).isnan().all()


@pytest.mark.parametrize(("inputs", "outputs", "size"), [(20, 32, 16), (136, 136, 16), (128, 264, 16), (32, 32, 24)])
def test_other_shapes_are_left_to_the_separate_layers(inputs, outputs, size):
    assert not cuda.fused_layer.takes(torch.device("cuda"), inputs, outputs, size)


def pooled_in_bfloat16(pooling, xyz, features):
    with torch.autocast("cpu", torch.bfloat16):
        return pooling(xyz, features, xyz[:, :5]).float()


@pytest.mark.parametrize("channels", [1, 20])
def test_a_layer_takes_the_fused_kernels_unless_they_are_wrong_on_this_card(channels, tmp_path):
    pooling, inputs = BallPooling(channels, 0.5, 16, (24, 56)), (torch.rand(2, 60, 3), torch.randn(2, 60, channels))
    expected = pooled_in_bfloat16(pooling, *inputs)
    faulty = shutil.copytree(compiler.SOURCES, tmp_path / "csrc") / "cuda" / "fused_layer.cu"
    faulty.write_text(faulty.read_text().replace("value < 0 ? 0 : value", "value"))

    fused_pooling._matches_reference.cache_clear()
    with emulated():
        found = pooled_in_bfloat16(pooling, *inputs)
    assert 0 < (found - expected).norm() < 0.02 * expected.norm()

    fused_pooling._matches_reference.cache_clear()
    with emulated(replaced=faulty), pytest.warns(RuntimeWarning, match="fused_layer kernel is wrong"):
        found = pooled_in_bfloat16(pooling, *inputs)
    fused_pooling._matches_reference.cache_clear()
    assert (found - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize(("inputs", "outputs", "size"), [(64, 128, 64), (128, 256, 32), (112, 224, 16), (64, 96, 1)])
def test_the_recipes_shapes_are_exact_in_the_emulator(inputs, outputs, size):
    with emulated("shuffled") as loaded:
        assert fused_pooling._matches_reference.__wrapped__(torch.device("cpu"), inputs, outputs, size)
    assert sum(file == "fused_layer.cu" and "<" in kernel for file, kernel in loaded) == 2, "forward and backward"
