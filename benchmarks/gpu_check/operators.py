"""Each operator's time at VoteNet's sizes, against the peers that have it."""

import sys
from functools import partial

import numpy as np
import torch

import davnet
from benchmarks.gpu_check.machine import DEVICE, NAME, ON_GPU, milliseconds
from davnet import ops
from davnet.data.transforms.preprocessing import Preprocessing

SHRINK = 1 if ON_GPU else 16


def torch_fps(points, k):
    from torch_fps import farthest_point_sampling

    everywhere = points.new_ones(points.shape[:2], dtype=torch.bool)
    return farthest_point_sampling(points, everywhere, k, random_start=False, validate=False, assume_finite=True)


def torch_quickfps(points, k):
    from torch_quickfps import sample_idx

    return sample_idx(points, k, start_idx=0)


def rows():
    draw, rng = Preprocessing(20_000 // SHRINK, height=False).sample, np.random.default_rng(0)
    xyz = torch.stack([draw(room.scan, rng).points for room in davnet.data.simulate_rooms(8)]).to(DEVICE)
    few, many = 512 // SHRINK, 2048 // SHRINK
    centres = ops.group(xyz, ops.farthest_point_sample(xyz, many))
    features = torch.randn(8, 2 * many, 67, device=DEVICE)
    boxes = torch.rand(2 * many, 7, device=DEVICE) * torch.tensor([20, 20, 1, 2, 2, 2, 6], device=DEVICE)
    for sample in (ops.farthest_point_sample, torch_fps, torch_quickfps):
        for points, k in ((xyz, many), (centres, few), (features, few)):
            yield f"{sample.__name__} {tuple(points.shape)} to {k}", partial(sample, points, k)
    yield f"ball_query {tuple(xyz.shape)}, {many} balls", partial(ops.ball_query, xyz, centres, 0.2, 64)
    yield f"knn {tuple(xyz.shape)} in {many}", partial(ops.knn, centres, xyz, 3)
    yield f"box_iou_3d {len(boxes)} squared", partial(ops.box_iou_3d, boxes, boxes)
    yield f"nms_3d_mask {len(boxes)}", partial(ops.nms_3d_mask, boxes, boxes[:, 6], 0.25)


if __name__ == "__main__":
    print(f"On {NAME}")
    failed = False
    for title, work in rows():
        try:
            print(f"{title}: {milliseconds(work):.3f} ms")
        except (ImportError, OSError, RuntimeError) as error:
            print(f"{title}: did not run: {str(error).splitlines()[0][:200]}")
            failed |= not title.startswith("torch_")  # A peer's fault is reported, but is not ours.
    sys.exit(failed)
