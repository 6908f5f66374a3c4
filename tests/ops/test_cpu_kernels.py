"""What only the C++ kernels face: full-size scans, threads and forked processes."""

from unittest import mock

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from davnet import ops
from davnet.layers import BallPooling
from davnet.ops import cpu
from tests.ops.calls import REGISTERED, registered_calls
from tests.ops.inputs import not_finite, random_boxes, rounded_lattice, sorted_line, uniform

pytestmark = pytest.mark.usefixtures("native_cpu")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def run_every_kernel(scenes):
    """On enough work for each kernel to split it."""
    torch.manual_seed(0)
    points, boxes, norm = uniform(3000)[:scenes], random_boxes(scenes, 200), nn.BatchNorm1d(24)
    features = torch.randn(scenes, 3000, 24, requires_grad=True)
    picks = ops.farthest_point_sample(points, 700)
    centres = ops.group(points, picks)
    balls = ops.ball_query(points, centres, 0.2, 8)
    pooled = ops.norm_relu_max(ops.group(features, balls).flatten(0, 1), norm)
    gradients = torch.autograd.grad(pooled, [features, *norm.parameters()], pooled.detach())
    pooling = BallPooling(24, 0.2, 8, (16, 20, 24))
    tiled = pooling(points, features, centres)
    gradients += tiled.detach(), *torch.autograd.grad(tiled, [features, *pooling.parameters()], tiled.detach())
    inside, overlaps = ops.points_in_boxes(points, boxes), ops.box_iou_3d(boxes, boxes)
    kept = ops.nms_3d(boxes[0], torch.rand(200), 0.1)
    return [picks, balls, *ops.knn(points, centres, 3), pooled.detach(), *gradients, inside, overlaps, kept]


def test_kernels_run_unless_the_references_are_asked_for(monkeypatch):
    ran = []
    monkeypatch.setattr(cpu, "call", lambda kernel, *_: ran.append(kernel))
    calls = [(getattr(torch.ops.davnet, name), registered_calls()[name][0]) for name in REGISTERED]
    with ops.use_reference():
        for operator, arguments in calls:
            operator(*arguments)
    assert not ran
    for operator, arguments in calls:
        operator(*arguments)
    assert ran == [name for name in REGISTERED if name != "track_statistics"]  # That only saves a GPU launches.


@pytest.mark.parametrize("cloud", [uniform, rounded_lattice, sorted_line, not_finite])
def test_a_full_size_scan_equals_the_reference(native_cpu, cloud):
    points, centres = cloud(20_011)[:1], cloud(33)[:1]
    native_cpu.assert_matches_reference(ops.farthest_point_sample, points, 300)
    native_cpu.assert_matches_reference(ops.ball_query, points, centres, 0.2, 64)
    native_cpu.assert_matches_reference(ops.knn, points, centres, 16)


def test_results_that_the_references_build_in_chunks_are_equal(native_cpu):
    points = uniform(20_011)[:1]
    native_cpu.assert_matches_reference(ops.ball_query, points, points[:, :120], 0.2, 64)
    native_cpu.assert_matches_reference(ops.points_in_boxes, points, random_boxes(1, 120))


def test_statistics_of_a_million_rows_stay_accurate():
    rows = torch.randn(1_000_003, 2) + 30
    variance, mean = torch.var_mean(rows.double(), dim=0, correction=0)
    torch.testing.assert_close(torch.ops.davnet.moments(rows), (mean.float(), variance.float()))


@pytest.mark.parametrize("scenes", [1, 2])
def test_results_do_not_depend_on_the_thread_count(set_threads, scenes):
    set_threads(1)
    expected = run_every_kernel(scenes)
    set_threads(2)
    torch.testing.assert_close(run_every_kernel(scenes), expected, rtol=0, atol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_kernels_are_given_torchs_thread_count(set_threads, threads):
    set_threads(threads)
    with mock.patch.object(cpu.extension(), "farthest_point_sample") as kernel:
        ops.farthest_point_sample(uniform(9), 3)
    assert kernel.call_args.args[-1] == threads


def test_a_forked_loader_worker_does_not_hang_after_its_parent_used_threads(set_threads):
    set_threads(2)
    expected = run_every_kernel(2)
    loader = DataLoader(
        [2], None, collate_fn=run_every_kernel, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    torch.testing.assert_close(list(loader), [expected], rtol=0, atol=0)
