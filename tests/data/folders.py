"""Plain data sets, as people lay them out."""

import laspy
import numpy as np

from davnet import Scene
from davnet.data import write_labels
from tests.tiny import TASK


def varied(count, seed=0, name="s"):
    """A chair and a table at any place on one floor, as a fixed sensor would see them."""
    rng = np.random.default_rng(seed)
    floor = np.random.default_rng(99).uniform((-3, -3, 0), (3, 3, 0.01), (600, 3))
    made = []
    for i in range(count):
        sizes = np.array([each.size for each in TASK.classes]) * rng.uniform(0.9, 1.1, (2, 3))
        centres = np.column_stack([rng.uniform(-2.5, 2.5, (2, 2)), sizes[:, 2] / 2])
        blocks = centres[:, None] + sizes[:, None] * rng.uniform(-0.48, 0.48, (2, 300, 3))
        made.append(Scene(np.vstack([floor, *blocks]), np.hstack([centres, sizes]), TASK.names, f"{name}{i}"))
    return made


def frames(scene, count, step):
    """A recording of ``scene`` that moves ``step`` metres a frame. No two frames share a point or a box's size."""
    rng = np.random.default_rng(0)
    return [
        Scene(
            rng.permutation(scene.scan) + rng.normal(0, 0.003, scene.scan.shape) + [step * i, 0, 0],
            scene.boxes + np.array([step * i, 0, 0, 0.001 * i, 0, 0, 0]),
            scene.names,
            f"{scene.id}_{i}",
        )
        for i in range(count)
    ]


def write(root, scenes, **lists):
    for name in ("points", "labels"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for scene in scenes:
        np.save(root / "points" / f"{scene.id}.npy", scene.scan)
        write_labels(root / "labels" / f"{scene.id}.txt", scene.boxes, scene.names)
    write_lists(root, **lists)
    return root


def write_lists(root, **lists):
    for split, ids in lists.items():
        (root / "ImageSets").mkdir(exist_ok=True)
        (root / "ImageSets" / f"{split}.txt").write_text("\n".join(ids))


def write_las_in_feet(root, scenes):
    for scene in scenes:
        header = laspy.LasHeader(point_format=6, version="1.4")
        header.scales = [1e-4] * 3
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('LOCAL_CS["site",UNIT["foot",0.3048]]'))
        file = laspy.LasData(header)
        file.xyz = scene.scan
        file.write(root / "points" / f"{scene.id}.las")
        (root / "points" / f"{scene.id}.npy").unlink()


def ids(scenes):
    return [scene.id for scene in scenes]
