"""Each operator beside the fastest peers that we found. Every one builds its index inside the timed call."""

import itertools
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

import davnet
from benchmarks.timing import KEEP_MEMORY, Race, in_new_process, median_seconds
from benchmarks.votenet import read_scenes
from davnet import ops
from davnet.layers.sparse import Engine, SubmanifoldConv, VoxelGrid


def hall(data, count):
    """(1, count, 3): shuffled points of one scan, or of as many as it takes, side by side."""
    scenes, parts = itertools.cycle(read_scenes(data)), []
    while sum(map(len, parts)) < count:
        parts.append(davnet.data.read_points(next(scenes).scan).xyz + np.multiply([*divmod(len(parts), 5), 0], 8))
    return torch.from_numpy(np.random.default_rng(0).permutation(np.vstack(parts))[None, :count]).float()


def spread(points, count):
    return ops.group(points, ops.farthest_point_sample(points, count))


def proposals(data, count):
    """Boxes around the labels of one scan, as crowded as a detector gives them, and their scores."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.tensor(np.vstack([scene.boxes for scene in read_scenes(data)]), dtype=torch.float32)
    boxes, noise = labels[torch.arange(count) % len(labels)], torch.randn(count, 7, generator=generator)
    boxes[:, :3] += noise[:, :3] * torch.tensor([0.5, 0.5, 0.1])
    boxes[:, 3:6] *= (0.15 * noise[:, 3:6]).exp()
    boxes[:, 6] += 0.3 * noise[:, 6]
    return boxes, torch.rand(count, generator=generator)


def sampling(count, k, data):
    import torch_quickfps

    points = hall(data, count)
    # The peer's speed depends on the height of its tree.
    peers = {
        f"torch-quickfps, h={h}": partial(torch_quickfps.sample_idx, points, k, h=h, start_idx=0) for h in (5, 7, 9)
    }
    return partial(ops.farthest_point_sample, points, k), peers


def feature_sampling(data):
    from torch_fps import farthest_point_sampling

    xyz = hall(data, 4096)
    points = torch.cat([xyz, (xyz @ torch.randn(3, 64)).sin().relu()], dim=2)
    options = {"random_start": False, "validate": False, "assume_finite": True}
    peer = partial(farthest_point_sampling, points, torch.ones(1, 4096, dtype=torch.bool), 512, **options)
    return partial(ops.farthest_point_sample, points, 512), {"torch-fps": peer}


def ball_query(data):
    from scipy.spatial import KDTree

    points = hall(data, 20_000)
    centres = spread(points, 2048)

    def peer():
        tree = KDTree(points[0].numpy(), leafsize=32, compact_nodes=False, balanced_tree=False)
        return tree.query_ball_point(centres[0].numpy(), 0.2, return_sorted=True, workers=torch.get_num_threads())

    return partial(ops.ball_query, points, centres, 0.2, 64), {"SciPy": peer}


def nearest(data):
    from scipy.spatial import KDTree

    queries = hall(data, 16_384)
    points = spread(queries, 1024)

    def scipy():
        return KDTree(points[0].numpy()).query(queries[0].numpy(), 3, workers=torch.get_num_threads())

    def open3d():
        from open3d import core

        search = core.nns.NearestNeighborSearch(core.Tensor.from_numpy(points[0].numpy()))
        search.knn_index()
        return search.knn_search(core.Tensor.from_numpy(queries[0].numpy()), 3)

    return partial(ops.knn, points, queries, 3), {"SciPy": scipy} | ({"Open3D": open3d} if find_spec("open3d") else {})


def overlaps(data):
    from benchmarks.peer_votenet import box3d  # That module makes the peer importable.

    a, b = proposals(data, 2000)[0].chunk(2)
    peers = {
        "torch-pointcloud box3d_overlap": partial(box3d.box3d_overlap, box3d.box_corners(a), box3d.box_corners(b)),
        "torch-pointcloud boxes_iou3d": partial(box3d.boxes_iou3d, a, b),
    }
    return partial(ops.box_iou_3d, a, b), peers


def suppression(data):
    from benchmarks.peer_votenet import box3d  # That module makes the peer importable.

    arguments = *proposals(data, 4096), 0.25
    return partial(ops.nms_3d, *arguments), {"torch-pointcloud": partial(box3d.nms3d, *arguments, rotated=True)}


def sparse_convolution(data):
    import spconv.pytorch as spconv

    cells = (hall(data, 100_000)[0] / 0.025).floor().long().unique(dim=0)[:30_000]
    cells = torch.nn.functional.pad(cells - cells.amin(dim=0), (1, 0))[torch.randperm(len(cells))]
    shape, features, narrow = (cells.amax(dim=0) + 1).tolist(), torch.randn(len(cells), 32), cells.int()
    ours, theirs = SubmanifoldConv(32, 32), spconv.SubMConv3d(32, 32, 3, bias=False)
    torch.set_num_threads(1)  # On more, spconv's sums are wrong.
    torch.set_grad_enabled(False)

    def convolve():
        grid, rows = VoxelGrid.from_cells(cells, tuple(shape))
        order = torch.empty_like(rows).scatter_(0, rows, torch.arange(len(rows)))
        return ours(features.index_select(0, order), Engine(grid))

    return convolve, {"spconv": lambda: theirs(spconv.SparseConvTensor(features, narrow, shape[1:], 1))}


RACES = (
    ("FPS, 20k to 2048", 2, partial(sampling, 20_000, 2048), 15),
    ("FPS, 1M to 4096", 2, partial(sampling, 1_000_000, 4096), 3),
    ("F-FPS, 4096 x 67 to 512", 3, feature_sampling, 9),
    ("Ball query, 2048 in 20k", 5, ball_query, 15),
    ("3-NN, 16,384 in 1024", 3, nearest, 25),
    ("Rotated IoU, 1000 x 1000", 20, overlaps, 3),
    ("Rotated NMS, 4096 boxes", 20, suppression, 3),
)
if find_spec("spconv"):  # Last, since it sets the threads.
    RACES += (("Sparse convolution, 30k voxels, one thread", 2, sparse_convolution, 9),)


def our_seconds(data):
    torch.manual_seed(0)
    return [median_seconds(prepare(data)[0], 3 * repeats) for _, _, prepare, repeats in RACES]


def fastest_peers(data):
    """The seconds and the name of each race's."""
    torch.manual_seed(0)
    return [
        min((median_seconds(work, repeats), name) for name, work in prepare(data)[1].items())
        for _, _, prepare, repeats in RACES
    ]


def races(data):
    """Ours run in a process that no peer has run in."""
    for peer, race in (("open3d", "3-NN meets only SciPy"), ("spconv", "sparse convolution is left out")):
        if not find_spec(peer):
            print(f"{peer} has no build for this Python, so {race}.")
    default = in_new_process(fastest_peers, data)
    ours, tuned = in_new_process(our_seconds, data), in_new_process(fastest_peers, data, environment=KEEP_MEMORY)
    for (title, goal, *_), seconds, (peer_seconds, peer) in zip(RACES, ours, map(min, default, tuned), strict=True):
        yield Race(title, peer, 1000 * peer_seconds, 1000 * seconds, goal)
