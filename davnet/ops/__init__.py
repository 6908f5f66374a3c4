"""Point and box operators. Each runs a native kernel where there is one, and its torch reference elsewhere."""

from davnet.ops import sparse as sparse
from davnet.ops.boxes import box_iou_3d, box_iou_bev, nms_3d, nms_3d_mask, nms_bev, paired_box_iou_3d, points_in_boxes
from davnet.ops.dispatch import use_reference
from davnet.ops.grouping import group, group_max, interpolate, inverse_distance_weights
from davnet.ops.normalisation import norm_relu_max
from davnet.ops.points import ball_query, farthest_point_sample, knn

__all__ = [
    "ball_query",
    "box_iou_3d",
    "box_iou_bev",
    "farthest_point_sample",
    "group",
    "group_max",
    "interpolate",
    "inverse_distance_weights",
    "knn",
    "nms_3d",
    "nms_3d_mask",
    "nms_bev",
    "norm_relu_max",
    "paired_box_iou_3d",
    "points_in_boxes",
    "use_reference",
]
