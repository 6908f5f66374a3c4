from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from davnet import ops
from davnet.layers import BallPooling
from davnet.ops import cpu, tiled_pooling

RADIUS, NEIGHBOURS = 0.3, 8

# With 16 channels or more, the first layer runs before grouping.
every_path = pytest.mark.parametrize("channels", [0, 3, 20])


@pytest.fixture
def tiled(monkeypatch):
    """Takes the tiled kernels even on a CPU where torch's products are faster, and fails unless they ran."""
    monkeypatch.setattr(cpu.extension(), "has_fast_products", lambda: True)
    with mock.patch.object(tiled_pooling, "pool", wraps=tiled_pooling.pool) as pool:
        yield
    assert pool.called, "the tiled kernels did not run"


@pytest.fixture(params=["tiled", "layer by layer"])
def either_way(request):
    if request.param == "tiled":
        yield request.getfixturevalue("tiled")
    else:
        with ops.use_reference():
            yield


def pooling_with_varied_norms(channels, widths):
    pooling = BallPooling(channels, RADIUS, NEIGHBOURS, widths).double()
    for layer in pooling.mlp:
        for vector in (layer.norm.weight, layer.norm.bias, layer.norm.running_mean):
            nn.init.normal_(vector)
        nn.init.uniform_(layer.norm.running_var, 0.5, 2)
    return pooling


def as_convolutions(pooling):
    layers = []
    for layer in pooling.mlp:
        convolution = nn.Conv2d(layer.linear.in_features, layer.linear.out_features, 1, bias=False).double()
        convolution.load_state_dict({"weight": layer.linear.weight[..., None, None]})
        norm = nn.BatchNorm2d(layer.linear.out_features).double()
        norm.load_state_dict(layer.norm.state_dict())
        layers += [convolution, norm, nn.ReLU()]
    return nn.Sequential(*layers).train(pooling.training)


def pool_densely(network, xyz, features, centres):
    inside = (centres[:, :, None] - xyz[:, None]).norm(dim=-1) < RADIUS
    members = inside.int().argsort(dim=-1, descending=True, stable=True)[..., :NEIGHBOURS]
    members = torch.where(inside.gather(2, members), members, members[..., :1])
    scenes = torch.arange(len(xyz))[:, None, None]
    grouped = torch.cat([(xyz[scenes, members] - centres[:, :, None]) / RADIUS, features[scenes, members]], dim=-1)
    return network(grouped.permute(0, 3, 1, 2)).amax(dim=3).transpose(1, 2)


def scene(channels, balls):
    xyz = torch.rand(2, 100, 3).double()
    centres = xyz[:, torch.arange(balls) % 100] + 0.1 * torch.rand(2, balls, 3)
    return [each.requires_grad_() for each in (xyz, torch.randn(2, 100, channels).double(), centres)]


def assert_matches_dense_convolutions(channels, widths, training, balls):
    pooling = pooling_with_varied_norms(channels, widths).train(training)
    network, inputs = as_convolutions(pooling), scene(channels, balls=balls)
    ours, theirs = pooling(*inputs), pool_densely(network, *inputs)
    assert_close(ours, theirs, rtol=1e-5, atol=1e-6)
    if not training:
        with torch.no_grad():
            assert_close(pooling(*inputs), theirs, rtol=1e-5, atol=1e-6)

    upstream = torch.randn_like(ours)
    our_gradients = torch.autograd.grad(ours, [*inputs, *pooling.parameters()], upstream)
    their_gradients = torch.autograd.grad(theirs, [*inputs, *network.parameters()], upstream)
    for found, expected in zip(our_gradients, their_gradients, strict=True):
        assert_close(found, expected.view_as(found), rtol=1e-5, atol=1e-5)
    for layer, norm in zip(pooling.mlp, network[1::3], strict=True):
        assert_close(layer.norm.running_mean, norm.running_mean)
        assert_close(layer.norm.running_var, norm.running_var)


@every_path
@pytest.mark.parametrize("widths", [(6, 5, 7), (16, 48), (20, 32, 40, 17)])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("balls", [21, 150])
def test_values_gradients_and_statistics_match_dense_convolutions(either_way, channels, widths, training, balls):
    assert_matches_dense_convolutions(channels, widths, training, balls)


@every_path
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("backend", [nullcontext, ops.use_reference])
def test_a_single_layer_which_is_never_tiled_matches_dense_convolutions(backend, channels, training):
    with backend():
        assert_matches_dense_convolutions(channels, (6,), training, balls=150)


@every_path
def test_single_precision_stays_close_to_double(either_way, channels):
    pooling, inputs = pooling_with_varied_norms(channels, (16, 24, 32)), scene(channels, balls=300)
    results = []
    for dtype in (torch.float64, torch.float32):
        pooled = pooling.to(dtype)(*(each.to(dtype) for each in inputs))
        results.append([pooled, *torch.autograd.grad(pooled.square().mean(), list(pooling.parameters()))])
    assert_close(*results, rtol=1e-3, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad])
def test_a_nan_is_not_lost_in_the_maximum(either_way, training, mode):
    xyz, features, centres = (each.detach() for each in scene(3, balls=5))
    features[0] = torch.nan
    with mode():
        assert pooling_with_varied_norms(3, (6, 7)).train(training)(xyz, features, centres)[0].isnan().all()


@every_path
@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad])
def test_an_empty_ball_sees_zeros(either_way, channels, mode):
    pooling = pooling_with_varied_norms(channels, (6, 7)).eval()
    xyz, features, centres = scene(channels, balls=3)
    expected = as_convolutions(pooling)(torch.zeros(1, 3 + channels, 1, 1).double()).flatten()
    with mode():
        assert_close(pooling(xyz, features, centres + 50), expected.expand(2, 3, -1))


@pytest.mark.parametrize(("built_for", "given"), [(128, 1), (3, 5), (3, 20)])
def test_features_of_another_width_are_refused(built_for, given):
    with pytest.raises(ValueError, match=f"from {3 + given} to 6 channels"):
        pooling_with_varied_norms(built_for, (6, 7))(*scene(given, balls=3))


def test_a_last_norm_of_weight_zero_learns_from_each_balls_first_point_and_the_result_can_be_changed(tiled):
    pooling, inputs = pooling_with_varied_norms(3, (6, 7)), scene(3, balls=20)
    norm = pooling.mlp[1].norm
    nn.init.zeros_(norm.weight), nn.init.ones_(norm.bias)
    found = torch.autograd.grad(pooling(*inputs).add_(1).sum(), norm.weight)
    with ops.use_reference():
        assert_close(found, torch.autograd.grad(pooling(*inputs).sum(), norm.weight))


def test_tiled_pooling_is_as_accurate_as_the_reference_on_activations_far_from_zero(tiled):
    pooling, points = BallPooling(3, 0.3, 8, (16, 16)), torch.rand(2, 100, 3)
    nn.init.constant_(pooling.mlp[0].norm.bias, 3), nn.init.constant_(pooling.mlp[0].norm.weight, 0.03)

    def gradient(dtype):
        pooled = pooling.to(dtype)(*[points.to(dtype)] * 3)
        return torch.autograd.grad(pooled.square().sum(), pooling.mlp[1].linear.weight)[0]

    found = gradient(torch.float32)
    with ops.use_reference():
        plain, exact = gradient(torch.float32), gradient(torch.float64)
    assert (found - exact).norm() <= (plain - exact).norm()
