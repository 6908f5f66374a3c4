"""The operators behave as torch's own do: under its checks, its compiler and autocast, and with any strides."""

import copy

import pytest
import torch
from torch import nn

from davnet import ops
from tests.ops.calls import PUBLIC, REGISTERED, public_calls, registered_calls
from tests.ops.inputs import random_boxes, strided, uniform


def with_strides(argument):
    return strided(argument) if isinstance(argument, torch.Tensor) else argument


def test_every_registered_operator_has_a_sample_call():
    assert sorted(registered_calls()) == REGISTERED


@pytest.mark.parametrize("name", REGISTERED)
def test_opcheck_passes(backend, name):
    arguments, differentiable = registered_calls()[name]
    arguments = [with_strides(backend.put(each, torch.float32)) for each in arguments]
    for position in differentiable:
        arguments[position].requires_grad_()
    torch.library.opcheck(getattr(torch.ops.davnet, name).default, arguments)


@pytest.mark.parametrize("name", REGISTERED)
def test_strides_do_not_matter(backend, name):
    operator, arguments = getattr(torch.ops.davnet, name), [backend.put(each) for each in registered_calls()[name][0]]
    torch.testing.assert_close(operator(*map(with_strides, arguments)), operator(*arguments))


@pytest.mark.parametrize("name", PUBLIC)
def test_inputs_are_left_unchanged(backend, name):
    operator, *arguments = (backend.put(each) for each in public_calls()[name])
    before = copy.deepcopy(arguments)
    operator(*arguments)
    torch.testing.assert_close(arguments, before, rtol=0, atol=0)


@pytest.mark.parametrize("name", PUBLIC)
def test_autocast_changes_nothing(backend, name):
    operator, *arguments = (backend.put(each, torch.float32) for each in public_calls()[name])
    expected = operator(*arguments)
    with torch.autocast(backend.device.type, torch.bfloat16):
        torch.testing.assert_close(operator(*arguments), expected, rtol=0, atol=0)


class PointNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 5), nn.BatchNorm1d(5)

    def forward(self, points):
        centres = ops.group(points, ops.farthest_point_sample(points, 6))
        grouped = ops.group(self.linear(points), ops.ball_query(points, centres, 0.8, 4))
        pooled = ops.norm_relu_max(grouped.flatten(0, 1), self.norm).unflatten(0, (-1, 6))
        distances, indices = ops.knn(centres, points, 3)
        return ops.interpolate(pooled, indices, ops.inverse_distance_weights(distances))


def test_a_training_step_compiles_as_one_graph_for_any_number_of_points(backend):
    torch.compiler.reset()
    eager = PointNetwork().to(backend.device, torch.float64)  # In float32, the order of atomic additions would show.
    twin = copy.deepcopy(eager)
    compiled = torch.compile(twin, fullgraph=True, dynamic=True, backend="aot_eager")
    for count in (30, 41):
        points = backend.put(uniform(count))
        expected, result = eager(points), compiled(points)
        torch.testing.assert_close(result, expected)
        (expected.square().sum() + result.square().sum()).backward()
    torch.testing.assert_close([each.grad for each in twin.parameters()], [each.grad for each in eager.parameters()])
    torch.testing.assert_close(twin.state_dict(), eager.state_dict())


def test_box_operators_compile_as_one_graph(backend):
    def measure(points, boxes, scores):
        overlaps = ops.box_iou_3d(boxes, boxes), ops.box_iou_bev(boxes, boxes)
        paired = ops.paired_box_iou_3d(boxes, boxes.flip(0))
        return *overlaps, paired, ops.points_in_boxes(points, boxes), ops.nms_3d(boxes, scores, 0.1)

    torch.compiler.reset()
    compiled = torch.compile(measure, fullgraph=True, backend="aot_eager")
    for _ in range(2):
        arguments = [backend.put(each, torch.float32) for each in (uniform(30)[0], random_boxes(12), torch.rand(12))]
        torch.testing.assert_close(compiled(*arguments), measure(*arguments))
