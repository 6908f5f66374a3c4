import tracemalloc

import numpy as np
import pytest

import davnet
from davnet import InputError, PointCloud, Scene
from davnet.data import LoadedScene, RandomCrop
from davnet.inference import tiling
from davnet.inference.tiling import tiles
from davnet.metrics.evaluation import detect_scenes

SPACING = 2.35
"""Of the crates, in metres. It is out of step with the tiles, so they meet the seams at every offset."""


def hall(points, width=60, corner=(0, 0, 0)):
    """A floor with cubes of 0.6 m on a grid, and their centres."""
    rng, side = np.random.default_rng(0), np.arange(1, width // SPACING) * SPACING
    centres = np.stack(np.meshgrid(side, side, [0.5]), axis=-1).reshape(-1, 3)
    crates = centres[rng.integers(len(centres), size=points // 2)] + rng.uniform(-0.3, 0.3, (points // 2, 3))
    return np.vstack([crates, rng.random((points // 2, 3)) * [width, width, 0]]) + corner, centres + corner


def test_each_object_in_a_large_hall_is_found_once_in_bounded_memory(crate_finder):
    xyz, centres = hall(5_000_000, corner=(512_000, 5_400_000, 300))
    tracemalloc.start()
    found = crate_finder.predict(xyz)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    distances = np.linalg.norm(found.boxes[:, None, :3] - centres, axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(centres)))
    assert distances.min(axis=1).max() < 0.05
    assert peak < 2 * xyz.nbytes


def test_tiling_can_be_turned_off_and_scoring_tiles_too(crate_finder):
    xyz, centres = hall(200_000, width=20)
    assert len(crate_finder.predict(xyz, tile=False)) <= 32 < len(centres)
    (scored,) = detect_scenes(crate_finder, [Scene(xyz)])
    np.testing.assert_array_equal(scored.boxes, crate_finder.predict(xyz).boxes)


def test_every_place_that_holds_points_lies_in_a_tiles_reporting_area():
    xyz = np.vstack([hall(20_000, width=30)[0], [[1e7, -1e9, 0]]])
    covered = np.zeros(len(xyz), bool)
    for part, (low, high) in tiles(PointCloud(xyz), 6, 1):
        assert np.ptp(part.xyz[:, :2], axis=0).max() <= 6
        covered |= ((low <= xyz[:, :2]) & (xyz[:, :2] <= high)).all(axis=1)
    assert covered[:-1].all()


def test_a_scan_that_needs_too_many_tiles_is_refused(monkeypatch):
    monkeypatch.setattr(tiling, "MAX_TILES", 10)
    with pytest.raises(InputError, match="tiles of 6 m, and the limit is 10"):
        next(tiles(PointCloud(hall(20_000, width=30)[0]), 6, 1))


@pytest.mark.parametrize(("factor", "read_in", "advice"), [(1000, "m", "mm"), (100, "m", "cm"), (1, "mm", "m")])
def test_a_scan_in_another_unit_names_it(crate_finder, rooms, factor, read_in, advice):
    with pytest.raises(InputError, match=f"pass --unit {advice} "):
        crate_finder.predict(factor * rooms[0].scan.xyz, unit=read_in)


def test_auto_trains_on_squares_of_a_large_scan_with_their_own_boxes(tmp_path):
    xyz, centres = hall(400_000, width=40)
    scene = Scene(PointCloud(xyz), np.hstack([centres, np.full_like(centres, 0.6)]))
    part = RandomCrop(width=8)(LoadedScene(scene.scan, scene.boxes, scene.names), np.random.default_rng(0))
    cloud = part.cloud
    assert 7 < np.ptp(cloud.xyz[:, :2], axis=0).max() <= 8
    assert 4 <= len(part.boxes) <= 16
    assert (np.abs(part.boxes[:, :2] - cloud.xyz[:, :2].mean(axis=0)) < 5).all()
    detector = davnet.train("auto", [scene], tmp_path, steps=1, progress=False)
    assert 6 < detector.config.preprocessing.scene_width < 10
