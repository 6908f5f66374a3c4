"""One valid call of every operator, for the checks that hold for all of them."""

import torch
from torch import nn

from davnet import ops
from tests.ops.inputs import random_boxes, uniform


def norm_relu_max(values, norm_weight):
    norm = nn.BatchNorm1d(5).to(norm_weight)
    norm.weight.data = norm_weight.detach()
    return ops.norm_relu_max(values, norm)


def public_calls(count=20):
    """By name: the function, then its arguments."""
    indices = torch.randint(-1, count, (2, count // 2, 3))
    return {
        "ball_query": (ops.ball_query, uniform(count), uniform(count // 2), 0.7, 4),
        "box_iou_3d": (ops.box_iou_3d, random_boxes(count), random_boxes(6)),
        "box_iou_bev": (ops.box_iou_bev, random_boxes(count), random_boxes(6)),
        "farthest_point_sample": (ops.farthest_point_sample, uniform(count), 5),
        "group": (ops.group, torch.randn(2, count, 5), indices),
        "group_max": (ops.group_max, torch.randn(2, count, 5), indices),
        "interpolate": (ops.interpolate, torch.randn(2, count, 5), indices, torch.rand(indices.shape)),
        "knn": (ops.knn, uniform(count), uniform(count // 2), 3),
        "nms_3d": (ops.nms_3d, random_boxes(20), torch.rand(20), 0.1, torch.randint(2, (20,))),
        "nms_3d_mask": (ops.nms_3d_mask, random_boxes(20), torch.rand(20), 0.1, torch.randint(2, (20,))),
        "nms_bev": (ops.nms_bev, random_boxes(20), torch.rand(20), 0.1, torch.randint(2, (20,))),
        "norm_relu_max": (norm_relu_max, torch.randn(count, 3, 5), torch.randn(5)),
        "paired_box_iou_3d": (ops.paired_box_iou_3d, random_boxes(count), random_boxes(count)),
        "points_in_boxes": (ops.points_in_boxes, uniform(count), random_boxes(2, 6)),
    }


PUBLIC = sorted(set(ops.__all__) - {"inverse_distance_weights", "use_reference"})


def registered_calls():
    """By name in ``torch.ops.davnet``: the arguments, and the positions of those that have a gradient."""
    indices, weights = torch.randint(-1, 9, (2, 4, 3)), torch.rand(2, 4, 3)
    layer = torch.randn(4, 3, 5), torch.randn(5), torch.randn(5), torch.randn(5), torch.rand(5)
    table = torch.randint(-1, 9, (8, 4)).int()
    return {
        "ball_query": ((uniform(9), uniform(4), 0.7, 3), ()),
        "convolve_rows": ((torch.randn(9, 5), torch.randn(8, 5, 3), table), ()),
        "correlate_rows": ((torch.randn(9, 5), torch.randn(4, 3), table), ()),
        "farthest_point_sample": ((uniform(9), 4), ()),
        "gather_max": ((torch.randn(2, 9, 5), indices), (0,)),
        "gather_rows": ((torch.randn(2, 9, 5), indices, weights), (0, 2)),
        "knn": ((uniform(9), uniform(4), 3), ()),
        "moments": ((torch.randn(9, 5),), ()),
        "norm_relu_max": (layer, (0, 2, 3)),
        "norm_relu_max_backward": ((torch.randn(4, 5), torch.randint(-1, 3, (4, 5)).int(), *layer), ()),
        "pairwise_iou": ((random_boxes(2, 4), random_boxes(2, 5)), ()),
        "points_in_boxes": ((uniform(9), random_boxes(2, 4)), ()),
        "scatter_rows": ((torch.randn(2, 4, 5), indices, weights, 9), (0, 2)),
        "suppress": ((random_boxes(9), torch.randint(2, (9,)), 0.1), ()),
        "track_statistics": ((*(torch.rand(5) for _ in range(4)), torch.tensor(3), 9, 0.1, 1e-5), ()),
        "voxel_neighbours": ((torch.randint(64, (30,)).unique(), 16, 4), ()),
    }


# The others take bfloat16 alone, have tests of their own, and never run under torch's compiler.
REGISTERED = sorted(set(torch.ops.davnet) - {"fused_layer", "fused_layer_backward", "spread_gradients"})
