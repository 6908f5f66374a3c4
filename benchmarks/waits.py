"""What else a user waits for, at a usual size and at ten times that."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import trimesh

import davnet
from benchmarks.operators import hall, proposals
from benchmarks.timing import median_seconds
from davnet import samplers
from davnet.data.layouts.kitti.camera import LEVEL_CAMERA, Camera
from davnet.data.loading.batches import Batches
from davnet.structures import PointSet

TASK = davnet.data.layouts.sunrgbd.TASK


def command(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


def starts(data, folder):
    model, scan = folder / "model.safetensors", folder / "scan.npy"
    davnet.recipes.get("davnet-sunrgbd").model.build().save(model)
    np.save(scan, hall(data, 50_000)[0])
    yield "davnet --help", command("-m", "davnet", "--help")
    yield "import davnet", command("-c", "import davnet")
    yield "import torch, for comparison", command("-c", "import torch")
    yield (
        "davnet predict, from a cold start",
        command("-m", "davnet", "predict", model, scan, "--out", folder / "found"),
    )
    yield "davnet.load", partial(davnet.load, model)


def prediction(name, data, _, count):
    detector = davnet.recipes.get(name).model.replace({"preprocessing.points": count}).build().eval()
    scan = hall(data, count)[0, :, [0, 1, 2, 2]].numpy()  # Height stands in for intensity.
    return partial(detector.predict, scan, tile=False)


def sampler(config, data, _, count):
    points = PointSet.from_input(torch.cat([hall(data, count), torch.rand(1, count, 64)], dim=2))
    return torch.no_grad()(partial(config.build(64, TASK).eval(), points, 512))


def reading(suffix, data, folder, count):
    path, xyz = folder / f"{count}{suffix}", hall(data, count)[0].numpy()
    trimesh.PointCloud(xyz).export(path) if suffix == ".ply" else np.save(path, xyz)
    return partial(davnet.data.read_points, path)


def opening(data, folder, count):
    root = folder / f"set{count}"
    davnet.data.write_labels(root / "row.txt", proposals(data, 10)[0].numpy(), TASK.names)
    for name, suffix in (("labels", "txt"), ("points", "npy")):
        (root / name).mkdir()
        for i in range(count):
            (root / name / f"{i}.{suffix}").symlink_to(root / "row.txt")  # No scan is read.
    return partial(davnet.data.read_dataset, root)


def batch(data, _, count):
    boxes = proposals(data, 200)[0].numpy()
    scenes = [davnet.Scene(hall(data, count)[0].numpy(), boxes[3 * i : 3 * i + 3], ["bed"] * 3) for i in range(4)]
    moves = davnet.data.Augmentation(flip_x=True, rotation=1, pasting=davnet.data.Pasting(fill_to={"bed": 10}, shift=1))
    batches = Batches(scenes, TASK, davnet.data.PreprocessingConfig().build(TASK), moves, 4, seed=0)

    def work():
        drawn = batches[0]
        return drawn.transform.points(drawn.points), drawn.transform.targets(drawn.targets, oriented=True)

    return work


def scoring(kitti, data, _, count):
    boxes, scores = (each.double().numpy() for each in proposals(data, 60))
    boxes[:, 0] += 10
    found = davnet.Detections.from_rows(boxes[10:], ["Car", "Cyclist"] * 25, scores[10:])
    labels = davnet.Detections.from_rows(boxes[10:20] + 0.03, ["Car", "Cyclist"] * 5, scores[:10])
    if kitti:
        camera = Camera(LEVEL_CAMERA.from_lidar, np.array([[700, 0, 620, 0], [0, 700, 180, 0], [0, 0, 1, 0]]))
        return partial(davnet.metrics.kitti_scores, [camera.results(labels)] * count, [camera.results(found)] * count)
    return partial(
        davnet.metrics.indoor_scores, [davnet.Scene([], labels.boxes, labels.names)] * count, [found] * count
    )


GROWING = (
    *(
        (f"{name} predicts on N input points", partial(prediction, name), 20_000)
        for name in ("davnet-sunrgbd", "davnet-sparse-sunrgbd", "iassd-kitti")
    ),
    *(
        (f"{each.__name__.removesuffix('Config')}, 512 of N points", partial(sampler, each()), 4096)
        for each in samplers.SamplerConfig._members()
    ),
    *((f"Reading N points from {suffix}", partial(reading, suffix), 100_000) for suffix in (".npy", ".ply")),
    ("Opening a set of N scans", opening, 10_000),
    ("A batch from four scans of N points, with pasting", batch, 20_000),
    ("Indoor AP of N scenes", partial(scoring, False), 5000),
    ("KITTI's metric on N frames", partial(scoring, True), 5000),
)


def seconds(work):
    """A median, unless one call is long enough to need none."""
    started = time.perf_counter()
    work()
    first = time.perf_counter() - started
    return first if first > 1 else median_seconds(work, 3)


def rows(data):
    """Title, usual size or None, and the seconds at each size."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        for title, work in starts(data, Path(folder)):
            yield title, None, [seconds(work)]
        for title, prepare, size in GROWING:
            yield title, size, [seconds(prepare(data, Path(folder), n)) for n in (size, 10 * size)]
