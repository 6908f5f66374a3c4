import copy
import math

import pytest
import torch
from torch import nn

from davnet import ops

in_both_modes = pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])


def used_norm(channels, training=True):
    """Some weights are negative, so that the largest input is not always the largest output."""
    norm = nn.BatchNorm1d(channels, momentum=0.3).train(training)
    with torch.no_grad():
        for tensor in (norm.weight, norm.bias, norm.running_mean):
            tensor.normal_()
        norm.running_var.uniform_(0.5, 2)
    return norm


def unfused(values, norm):
    return norm(values.flatten(0, 1)).view_as(values).relu().max(dim=1).values


def step(layer, values, norm, device, dtype):
    """The output, all gradients and the norm's state afterwards."""
    values, norm = values.detach().to(device, dtype).requires_grad_(), copy.deepcopy(norm).to(device, dtype)
    output = layer(values, norm)
    output.backward(torch.arange(output.numel(), device=device, dtype=dtype).cos().view_as(output))
    results = {"output": output, "of values": values.grad, "of weight": norm.weight.grad, "of bias": norm.bias.grad}
    return {name: tensor.detach().cpu().double() for name, tensor in (results | norm.state_dict()).items()}


def assert_matches_torch(backend, values, norm, float32_tolerance=1e-4):
    expected = step(unfused, values, norm, "cpu", torch.float64)
    for dtype in backend.dtypes:
        tolerance = float32_tolerance if dtype == torch.float32 else 1e-9
        results = step(ops.norm_relu_max, values, norm, backend.device, dtype)
        torch.testing.assert_close(results, expected, rtol=tolerance, atol=tolerance)


@in_both_modes
@pytest.mark.parametrize(
    "shape",
    [(2, 1, 1), (1, 5, 3), (37, 1, 19), (13, 7, 33), (530, 2, 5), (1100, 1, 3), (90, 1, 24), (40, 3, 136)],
    ids=str,
)
def test_values_gradients_and_statistics_match_torch(backend, shape, training):
    assert_matches_torch(backend, torch.randn(shape) * 2 + 1, used_norm(shape[2], training))


@in_both_modes
def test_the_first_of_equal_rows_takes_the_gradient(backend, training):
    assert_matches_torch(backend, torch.randn(9, 2, 5).repeat(1, 3, 1), used_norm(5, training))


@pytest.mark.parametrize("size", [1, 4])
def test_a_zero_weight_still_learns(backend, size):
    norm = used_norm(3)
    nn.init.zeros_(norm.weight)
    nn.init.ones_(norm.bias)
    assert_matches_torch(backend, torch.randn(9, size, 3), norm)


def test_a_large_mean_does_not_cancel_the_variance(backend):
    assert_matches_torch(backend, torch.randn(300, 4, 3) + 1000, used_norm(3), float32_tolerance=2e-3)


def test_a_constant_channel_gives_its_bias(backend):
    norm = used_norm(4).to(backend.device, backend.dtypes[-1])
    output = ops.norm_relu_max(backend.put(torch.full((6, 3, 4), 0.1)), norm)
    torch.testing.assert_close(output, norm.bias.relu().expand(6, 4))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_values_that_are_not_finite_spread_as_in_torch(backend, value, size):
    values, norm = torch.randn(size, size, 19), used_norm(19, training=False)
    values[range(size), range(size)] = value
    expected = unfused(values, norm)
    output = backend.run(ops.norm_relu_max, values, norm.to(backend.device), dtype=torch.float32)
    torch.testing.assert_close(output, expected, equal_nan=True)


@in_both_modes
@pytest.mark.parametrize("size", [1, 3])
def test_gradients_pass_gradcheck(backend, size, training):
    norm = used_norm(2, training).to(backend.device, backend.dtypes[-1])
    backend.gradcheck(lambda values: ops.norm_relu_max(values, norm), torch.randn(5, size, 2))


def test_half_precision_values_keep_float32_statistics(backend):
    values, norm = torch.randn(20, 4, 5).bfloat16(), used_norm(5)
    twin = copy.deepcopy(norm)
    output = backend.run(ops.norm_relu_max, values, norm.to(backend.device), dtype=torch.bfloat16)
    torch.testing.assert_close(output, unfused(values.float(), twin).bfloat16())
    torch.testing.assert_close(norm.running_var.cpu(), twin.running_var)


def test_no_groups_give_no_output_and_zero_gradients(backend):
    results = step(ops.norm_relu_max, torch.empty(0, 4, 3), used_norm(3, False), backend.device, torch.float32)
    assert results["output"].shape == (0, 3)
    assert results["of weight"].tolist() == results["of bias"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("values", [torch.ones(4, 2, 3).double(), torch.ones(4, 2, 3).long()], ids=["double", "long"])
def test_refused_values_leave_the_statistics_alone(backend, values):
    norm = used_norm(3).to(backend.device)
    before = copy.deepcopy(norm.state_dict())
    with pytest.raises(TypeError, match="must be"):
        ops.norm_relu_max(values.to(backend.device), norm)
    torch.testing.assert_close(norm.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("setting", [{"affine": False}, {"track_running_stats": False}, {"momentum": None}], ids=str)
def test_a_norm_that_cannot_be_fused_is_called(setting):
    values = torch.randn(6, 4, 3)
    expected = nn.BatchNorm1d(3, **setting)(values.mT).relu().amax(dim=2)
    torch.testing.assert_close(ops.norm_relu_max(values, nn.BatchNorm1d(3, **setting)), expected)
