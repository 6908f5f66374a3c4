import math
from dataclasses import replace

import pytest
import torch

from davnet import ops
from tests.ops.inputs import aligned_boxes, random_boxes, shapely_iou, turned_aligned_boxes

CUBE = (0, 0, 0, 1, 1, 1, 0)
KNOWN_PAIRS = {
    "zero box": (CUBE, (0,) * 7, 0),
    "two zero boxes": ((0,) * 7, (0,) * 7, 0),
    "equal": (CUBE, CUBE, 1),
    "touching": (CUBE, (1, 0, 0, 1, 1, 1, 0), 0),
    "stacked": (CUBE, (0, 0, 1, 1, 1, 1, 0), 0),
    "disjoint": (CUBE, (5, 3, 0, 1, 1, 1, 0.4), 0),
    "moved by half": (CUBE, (0.5, 0, 0, 1, 1, 1, 0), 1 / 3),
    "half turn": (CUBE, (0, 0, 0, 1, 1, 1, math.pi), 1),
    "eighth turn": (CUBE, (0, 0, 0, 1, 1, 1, math.pi / 4), 0.70711),
    "nested": (CUBE, (0.1, 0, 0, 0.5, 0.5, 0.5, 1), 1 / 8),
    "crossed": ((0, 0, 0, 5, 10, 1, math.pi / 6), (0, 0, 0, 10, 5, 1, math.pi / 3), 0.40583),
    "in line": ((0, 0, 0, 4, 1, 1, math.pi / 4), (1, 1, 0, 4, 1, 1, math.pi / 4), 0.47759),
    "side by side": ((0, 0, 0, 4, 1, 1, -math.pi / 4), (1, 1, 0, 4, 1, 1, -math.pi / 4), 0),
}


def with_gradient(a, b):
    return ops.box_iou_3d(a.detach().requires_grad_(), b).detach()


def paired(a, b):
    return ops.paired_box_iou_3d(a[:, None], b[None])


on_every_path = pytest.mark.parametrize("iou", [ops.box_iou_3d, with_gradient, paired])


def nearly_aligned_boxes(count):
    return aligned_boxes(count) + torch.randn(count, 7) * 10.0 ** torch.randint(-8, -2, (count, 1))


def slivers(count):
    return random_boxes(count, spread=0.3) * torch.tensor([1, 1, 1, 5, 0.02, 1, 1])


@on_every_path
@pytest.mark.parametrize("pair", KNOWN_PAIRS)
def test_known_overlaps_in_both_orders(backend, iou, pair):
    a, b, expected = KNOWN_PAIRS[pair]
    a, b = torch.tensor([a], dtype=torch.float64), torch.tensor([b], dtype=torch.float64)
    for dtype in backend.dtypes:
        for order in ((a, b), (b, a)):
            assert backend.run(iou, *order, dtype=dtype).item() == pytest.approx(expected, abs=1e-5 if expected else 0)


@on_every_path
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_any_box_against_itself_gives_exactly_one(backend, iou, scale):
    boxes = torch.cat([random_boxes(40, spread=1000), slivers(10), aligned_boxes(10)])
    boxes[:, :6] *= scale
    for dtype in backend.dtypes:
        assert backend.run(iou, boxes, boxes, dtype=dtype).diagonal().tolist() == [1] * 60


@pytest.mark.parametrize("make", [random_boxes, aligned_boxes, turned_aligned_boxes, nearly_aligned_boxes, slivers])
def test_overlaps_match_shapely(backend, make):
    a, b = make(23), make(31)
    for iou, from_above in ((ops.box_iou_3d, False), (paired, False), (ops.box_iou_bev, True)):
        expected = shapely_iou(a, b, from_above)
        assert (expected > 0).sum() > 50
        for dtype in backend.dtypes:
            tolerance = 1e-5 if dtype == torch.float32 else 1e-9
            torch.testing.assert_close(backend.run(iou, a, b, dtype=dtype).double(), expected, rtol=0, atol=tolerance)


def test_batches_match_the_reference(native):
    native.assert_matches_reference(ops.box_iou_3d, random_boxes(3, 17), random_boxes(3, 33))


@pytest.mark.parametrize("make", [random_boxes, turned_aligned_boxes, nearly_aligned_boxes, slivers])
def test_float32_overlaps_equal_the_reference_to_the_bit_so_that_nms_agrees(native, make):
    boxes = make(60)
    replace(native, dtypes=(torch.float32,)).assert_matches_reference(ops.box_iou_3d, boxes, boxes, tolerance=0)


def test_distance_from_the_origin_costs_no_accuracy(backend):
    a, b = ((random_boxes(15) * 64).round() / 64 for _ in range(2))
    shift = torch.tensor([65536, -65536, 1024, 0, 0, 0, 0])
    assert torch.equal(backend.run(ops.box_iou_3d, a + shift, b + shift), backend.run(ops.box_iou_3d, a, b))


@on_every_path
def test_broken_boxes_overlap_nothing(backend, iou):
    whole = torch.tensor([[0, 0, 0, 1, 1, 1, 0.3]])
    broken = [whole.repeat(7, 1).fill_diagonal_(value) for value in (math.nan, math.inf, -math.inf)]
    broken += [whole.repeat(7, 1).fill_diagonal_(value)[3:6] for value in (0, -1)]
    broken = torch.cat([*broken, torch.tensor([[0, 0, 0, -1, -1, 1, 0.3]])])
    for a, b in ((whole, broken), (broken, whole), (broken, broken)):
        assert not backend.run(iou, a, b).any()


@pytest.mark.parametrize(("a", "b"), [((0,), (3,)), ((3,), (0,)), ((0, 2), (0, 3))])
def test_no_boxes_give_an_empty_table(backend, a, b):
    assert backend.run(ops.box_iou_3d, random_boxes(*a), random_boxes(*b)).shape == (*a, b[-1])


@pytest.mark.parametrize("iou", [ops.box_iou_3d, ops.box_iou_bev, ops.paired_box_iou_3d])
def test_gradients_pass_gradcheck(backend, iou):
    backend.gradcheck(iou, random_boxes(4, spread=0.4), random_boxes(4, spread=0.4))


@pytest.mark.parametrize("turn", [0, math.pi / 2, math.pi])
def test_parallel_edges_pass_gradcheck(backend, turn):
    a, b = random_boxes(2, 4, spread=0.4).double()
    a[0, 6] = 0
    b[:, 6] = a[:, 6] + turn
    backend.gradcheck(ops.paired_box_iou_3d, a, b)


def test_gradients_stay_small_for_equal_touching_and_disjoint_pairs(backend):
    known = torch.tensor([box for a, b, _ in KNOWN_PAIRS.values() for box in (a, b)])
    for dtype in backend.dtypes:
        boxes = backend.put(torch.cat([known, aligned_boxes(30), nearly_aligned_boxes(60)]), dtype)
        a, b = (each.clone().requires_grad_() for each in torch.broadcast_tensors(boxes[:, None], boxes[None]))
        ops.paired_box_iou_3d(a, b).sum().backward()
        assert a.grad.abs().max() < 10
        assert b.grad.abs().max() < 10
