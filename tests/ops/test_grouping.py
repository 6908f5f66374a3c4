import math

import pytest
import torch

from davnet import ops


def links(count=11, outputs=7, k=3, channels=5, scenes=2):
    """Features, indices with repeats and padding, and weights."""
    shape = (scenes, outputs, k)
    return torch.randn(scenes, count, channels), torch.randint(-1, count, shape), torch.randn(shape)


def interpolate_with_gradients(features, indices, weights):
    inputs = features.detach().requires_grad_(), weights.detach().requires_grad_()
    result = ops.interpolate(inputs[0], indices, inputs[1])
    return result, *torch.autograd.grad(result, inputs, result.detach().cos())


@pytest.mark.parametrize("shape", [(2, 7), (2, 7, 3), (2, 2, 3, 2)])
def test_group_is_indexing_with_zeros_for_padding(backend, shape):
    features, indices = torch.randn(2, 11, 5), torch.randint(-1, 11, shape)
    expected = torch.stack([rows[own] for rows, own in zip(features, indices, strict=True)])
    expected[indices < 0] = 0
    assert torch.equal(backend.run(ops.group, features, indices, dtype=torch.float32), expected)


def test_interpolate_is_a_weighted_sum_of_groups(backend):
    features, indices, weights = links()
    expected = (ops.group(features, indices) * weights[..., None]).sum(dim=2)
    torch.testing.assert_close(backend.run(ops.interpolate, features, indices, weights).float(), expected)


@pytest.mark.parametrize("channels", [1, 3, 8, 17, 68])
def test_values_and_gradients_match_the_reference(native, channels):
    native.assert_matches_reference(interpolate_with_gradients, *links(31, 45, 3, channels), tolerance=2e-5)


def test_group_max_skips_padding(backend):
    features = torch.tensor([[[-1.0, 5], [-3, 7], [math.nan, -math.inf]]])
    indices = torch.tensor([[[-1, 1, 0], [-1, -1, -1], [0, 2, 1], [-1, 2, -1]]])
    expected = torch.tensor([[[-1, 7], [0, 0], [math.nan, 7], [math.nan, -math.inf]]])
    torch.testing.assert_close(backend.run(ops.group_max, features, indices).float(), expected, equal_nan=True)


@pytest.mark.parametrize("channels", [3, 24])
def test_group_max_and_its_winners_match_the_reference_among_ties(native, channels):
    features, indices, _ = links(31, 45, 6, channels)
    native.assert_matches_reference(torch.ops.davnet.gather_max, features.round(), indices)
    halved = native.run(ops.group_max, features, indices, dtype=torch.bfloat16)
    assert torch.equal(halved, native.run(ops.group_max, features, indices, dtype=torch.float32).bfloat16())


def test_padding_ignores_its_weight_and_every_row(backend):
    features = torch.tensor([[[math.nan], [3.0], [math.inf]]])
    indices, weights = torch.tensor([[[-1, 1]]]), torch.tensor([[[math.nan, 2.0]]])
    result, of_features, of_weights = backend.run(interpolate_with_gradients, features, indices, weights)
    assert result.item() == 6
    assert of_features.flatten().tolist() == pytest.approx([0, 2 * math.cos(6), 0])
    assert of_weights.flatten().tolist() == pytest.approx([0, 3 * math.cos(6)])


@pytest.mark.parametrize("check", [torch.autograd.gradcheck, torch.autograd.gradgradcheck])
def test_gradients_pass_gradcheck(backend, check):
    features, indices, weights = links(4, 3, 2, 2)
    backend.gradcheck(ops.group, features, indices, check=check)
    backend.gradcheck(ops.group_max, features, indices, check=check)
    backend.gradcheck(ops.interpolate, features, indices, weights, check=check)


@pytest.mark.parametrize("empty", ["scenes", "count", "outputs", "k", "channels"])
def test_empty_inputs_give_zeros(backend, empty):
    features, indices, weights = links(**{empty: 0})
    result, of_features, of_weights = backend.run(interpolate_with_gradients, features, indices, weights)
    assert result.shape == (*indices.shape[:2], features.shape[2])
    assert (of_features.shape, of_weights.shape) == (features.shape, weights.shape)
    assert not any(each.any() for each in (result, of_features, of_weights))
    assert torch.equal(backend.run(ops.group_max, features, indices), result)
    assert backend.run(ops.group, features, indices).shape == (*indices.shape, features.shape[2])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels", [5, 16])
def test_features_may_be_half_precision(backend, dtype, channels):
    expected = interpolate_with_gradients(*(arguments := links(channels=channels)))
    results = backend.run(interpolate_with_gradients, *arguments, dtype=dtype)
    for result, wanted in zip(results, expected, strict=True):
        torch.testing.assert_close(result, wanted.to(dtype), rtol=0.05, atol=0.1)


def test_weights_fall_with_distance_and_sum_to_one():
    weights = ops.inverse_distance_weights(torch.tensor([[1.0, 2, 2], [0, 1, 1], [0, 0, 1], [1, 1, math.inf]]))
    torch.testing.assert_close(weights, torch.tensor([[0.5, 0.25, 0.25], [1, 0, 0], [0.5, 0.5, 0], [0.5, 0.5, 0]]))
