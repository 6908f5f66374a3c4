"""The fastest CPU VoteNet that we could assemble from PyPI.

It is torch-pointcloud's model, with sampling from torch-quickfps and neighbour search from SciPy in place of its
own, which are several times slower. It gets its input ready-made, while davnet is timed from the raw scan.
"""

import itertools

import numpy as np
import torch

# torch-geometric, which the peer imports, calls torch.jit.script, and torch has dropped it. VoteNet scripts nothing.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function

import torch_pointcloud
import torch_quickfps
from scipy.spatial import KDTree
from torch_pointcloud.layers import pointnet2_blocks
from torch_pointcloud.losses import VoteNetLoss
from torch_pointcloud.models import votenet
from torch_pointcloud.ops import box3d

import davnet

# The peer packs a batch into one list of points, with each point's scene number in a second tensor.


def unpack(xyz, scene_numbers):
    """Each scene's first row in the packed list, and its points."""
    scenes = xyz.detach().chunk(scene_numbers[-1].item() + 1)
    return [(i * len(scene), scene) for i, scene in enumerate(scenes)]


def sample(pos, batch, num_nodes, **_):
    starts, scenes = zip(*unpack(pos, batch), strict=True)
    picks = torch_quickfps.sample_idx(torch.stack(scenes), num_nodes, h=5, start_idx=0)
    return picks.add(torch.tensor(starts).unsqueeze(1)).view(-1)


def search_balls(x, y, r, batch_x, batch_y, max_num_neighbors, **_):
    members, sizes = [], []
    for (start, points), (_, centres) in zip(unpack(x, batch_x), unpack(y, batch_y), strict=True):
        tree = KDTree(points.numpy(), leafsize=32, compact_nodes=False, balanced_tree=False)
        found = tree.query_ball_point(centres.numpy(), r, return_sorted=True, workers=torch.get_num_threads())
        kept = [each[:max_num_neighbors] for each in found]
        members.append(start + np.fromiter(itertools.chain.from_iterable(kept), np.int64))
        sizes.extend(len(each) for each in kept)
    return torch.repeat_interleave(torch.tensor(sizes)), torch.from_numpy(np.hstack(members))


def interpolate(x, pos_x, pos_y, batch_x, batch_y, k=3, **_):
    rows, closeness = [], []
    for (start, points), (_, queries) in zip(unpack(pos_x, batch_x), unpack(pos_y, batch_y), strict=True):
        distances, nearest = KDTree(points.numpy()).query(queries.numpy(), k)
        rows.append(start + nearest)
        closeness.append(1 / (distances + 1e-8))
    weights = torch.nn.functional.normalize(torch.tensor(np.vstack(closeness), dtype=torch.float32), p=1)
    rows = torch.from_numpy(np.vstack(rows))
    return torch.nn.functional.embedding_bag(rows, x, mode="sum", per_sample_weights=weights)


def build():
    pointnet2_blocks.fps = votenet.fps = sample
    pointnet2_blocks.radius = search_balls
    pointnet2_blocks.knn_interpolate = interpolate
    return torch_pointcloud.create_model("votenet.sunrgbd.fair", task="detection")


def packed_points(scenes):
    preprocessing = davnet.recipes.votenet_sunrgbd().model.build().preprocessing
    points = torch.stack([preprocessing.sample(scene.scan, np.random.default_rng(0)).points for scene in scenes])
    scene_numbers = torch.repeat_interleave(torch.full([len(scenes)], points.shape[1]))
    xyz, height = (part.contiguous() for part in points.flatten(0, 1).split(3, dim=1))
    return height, xyz, scene_numbers


def predict(scene):
    model, inputs = build().eval(), packed_points([scene])

    def work():
        with torch.no_grad():
            decoded = model.decode(model(*inputs))
            boxes, scores, labels = decoded["boxes"], decoded["scores"], decoded["labels"]
            plausible = (scores > 0.05) & (box3d.count_points_in_boxes(inputs[1], boxes) >= 5)
            return box3d.nms3d(boxes[plausible], scores[plausible], 0.25, labels=labels[plausible])

    return work


def train_step(scenes):
    model, inputs = build().train(), packed_points(scenes)
    classes = sorted({name for scene in scenes for name in scene.names})
    targets = {
        "box": torch.tensor(np.vstack([scene.boxes for scene in scenes]), dtype=torch.float32),
        "label": torch.tensor([classes.index(name) for scene in scenes for name in scene.names]),
        "batch_box": torch.tensor([i for i, scene in enumerate(scenes) for _ in scene.names]),
    }
    criterion = VoteNetLoss(10, num_heading_bins=12, num_size_clusters=10, mean_sizes=model.mean_sizes)
    adam = torch.optim.Adam(model.parameters())

    def work():
        adam.zero_grad()
        criterion(model(*inputs), targets)["loss"].backward()
        adam.step()

    return work
