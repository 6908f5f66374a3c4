"""The kernels trust their arguments, so each mistake must raise before one runs."""

import math

import pytest
import torch
from torch import nn

from davnet import ops
from tests.ops.calls import PUBLIC, REGISTERED, public_calls, registered_calls
from tests.ops.inputs import random_boxes, uniform


def each_tensor_spoilt(backend, arguments, spoil):
    arguments = [backend.put(each, torch.float32) for each in arguments]
    for i, argument in enumerate(arguments):
        if isinstance(argument, torch.Tensor):
            yield [*arguments[:i], spoil(argument), *arguments[i + 1 :]]


@pytest.mark.parametrize("name", REGISTERED)
@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        pytest.param(lambda tensor: tensor[None], ValueError, "shape", id="extra axis"),
        pytest.param(lambda tensor: tensor[0], ValueError, "shape", id="missing axis"),
        pytest.param(lambda tensor: tensor.short(), (TypeError, ValueError), "must be", id="dtype"),
    ],
)
def test_a_wrong_rank_or_dtype_raises(backend, name, spoil, error, message):
    for arguments in each_tensor_spoilt(backend, registered_calls()[name][0], spoil):
        with pytest.raises(error, match=message):
            getattr(torch.ops.davnet, name)(*arguments)


@pytest.mark.parametrize("name", sorted(set(REGISTERED) - {"farthest_point_sample", "moments", "voxel_neighbours"}))
@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        pytest.param(lambda tensor: tensor.repeat([2] * tensor.dim()), ValueError, "shape", id="sizes"),
        pytest.param(lambda tensor: tensor.to("meta"), ValueError, "share a device", id="device"),
    ],
)
def test_tensors_that_disagree_raise(backend, name, spoil, error, message):
    free = (name, message) == ("correlate_rows", "shape")  # Its first argument shares no size with the others.
    for arguments in list(each_tensor_spoilt(backend, registered_calls()[name][0], spoil))[free:]:
        with pytest.raises(error, match=message):
            getattr(torch.ops.davnet, name)(*arguments)


@pytest.mark.parametrize("name", PUBLIC)
def test_an_array_in_place_of_a_tensor_raises(backend, name):
    operator, first, *rest = (backend.put(each) for each in public_calls()[name])
    with pytest.raises(TypeError, match=r"must be a torch\.Tensor, got ndarray"):
        operator(first.cpu().numpy(), *rest)


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - {"group", "group_max", "interpolate"}))
def test_too_few_columns_raise(backend, name):
    operator, first, *rest = public_calls()[name]
    with pytest.raises(ValueError, match="must have"):
        backend.run(operator, first[..., :-1], *rest)


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - {"group", "group_max", "interpolate", "norm_relu_max"}))
def test_half_precision_coordinates_raise(backend, name):
    with pytest.raises(TypeError, match="float32"):
        backend.run(*public_calls()[name], dtype=torch.float16)


@pytest.mark.parametrize("name", ["ball_query", "box_iou_3d", "interpolate", "knn", "points_in_boxes"])
def test_mixed_precision_raises(backend, name):
    operator, first, *rest = (backend.put(each, torch.float32) for each in public_calls()[name])
    with pytest.raises(TypeError, match="float64"):
        operator(first.double(), *rest)


def test_settings_out_of_range_raise(backend):
    points, boxes, scores = uniform(5), random_boxes(3), torch.rand(3)
    calls = [("k must", ops.farthest_point_sample, points, k) for k in (-1, 6)]
    calls += [("k must", ops.knn, points, points, k) for k in (-1, 0, 6)]
    calls += [("k at least 1", ops.ball_query, points, points, 1.0, k) for k in (-1, 0)]
    calls += [("radius must", ops.ball_query, points, points, radius, 2) for radius in (-1.0, math.nan)]
    calls += [("threshold must", ops.nms_3d, boxes, scores, threshold) for threshold in (-0.1, 25.0, math.nan)]
    for message, *call in calls:
        with pytest.raises(ValueError, match=message):
            backend.run(*call)


def test_paired_boxes_that_do_not_pair_up_raise(backend):
    with pytest.raises(ValueError, match="shape"):
        backend.run(ops.paired_box_iou_3d, random_boxes(3), random_boxes(4))


@pytest.mark.parametrize("index", [5, 2**32, 2**63 - 1])
def test_an_index_past_the_last_point_raises_or_gives_nan(backend, index):
    indices = torch.tensor([[[0], [index]], [[0], [0]]])
    if not backend.checks_indices:
        for operator in (ops.group, ops.group_max):
            assert backend.run(operator, uniform(5), indices).isnan().flatten(2).all(dim=2).tolist() == [[0, 1], [0, 0]]
        assert not backend.run(torch.ops.davnet.scatter_rows, uniform(2), indices, None, 5)[:, 1:].any()
        return
    for operator in (ops.group, ops.group_max):
        with pytest.raises(IndexError):
            backend.run(operator, uniform(5), indices)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        backend.run(torch.ops.davnet.scatter_rows, uniform(2), indices, None, 5)


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3)])
def test_training_a_norm_on_no_rows_raises(backend, shape):
    norm = nn.BatchNorm1d(3).to(backend.device)
    with pytest.raises(ValueError, match="at least one row"):
        backend.run(ops.norm_relu_max, torch.empty(shape), norm, dtype=torch.float32)
