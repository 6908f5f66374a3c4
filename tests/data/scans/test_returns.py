import itertools

import numpy as np
import pytest

from davnet import PointCloud, ScanFormat, Scene
from davnet.data import read_points

pytestmark = pytest.mark.filterwarnings("error")

XYZ = np.random.default_rng(0).uniform(1, 7, (12_000, 3))
GRID = np.array(list(itertools.product(range(-8, 9), repeat=3))) / 10


def with_missing(xyz, share, place=(0, 0, 0), seed=0):
    missing = np.random.default_rng(seed).random(len(xyz)) < share
    return np.where(missing[:, None], place, xyz), missing


@pytest.mark.parametrize("count", [600, 12_000])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("place", [(0, -0.0, 0), (512345.6, 5412345.7, 3.1)])
def test_beams_with_no_return_are_dropped_and_counted(count, share, place):
    rows, missing = with_missing(XYZ[:count] + place, share, place)
    cloud = read_points(np.column_stack([rows, np.arange(count)]))
    np.testing.assert_array_equal(cloud.xyz, rows[~missing])
    np.testing.assert_array_equal(cloud.intensity, np.flatnonzero(~missing))
    assert cloud.dropped == missing.sum()


def test_they_are_dropped_from_every_kind_of_input_once(tmp_path):
    rows, missing = with_missing(XYZ, 0.1)
    np.save(tmp_path / "a.npy", rows)
    given = PointCloud(rows, instances=np.arange(len(rows)))
    for scan in (tmp_path / "a.npy", given, lambda: given, Scene(rows)):
        cloud = read_points(scan)
        np.testing.assert_array_equal(cloud.xyz, XYZ[~missing])
        assert cloud.dropped == missing.sum()
        assert read_points(cloud) is cloud
    np.testing.assert_array_equal(read_points(given).instances, np.flatnonzero(~missing))
    assert len(read_points(rows, ScanFormat(unit="mm", up="y"))) == (~missing).sum()


def test_merged_scans_lose_the_place_of_each_sensor():
    parts = [with_missing(part, 0.1, (i, 0.5, 1.5), i) for i, part in enumerate(np.split(XYZ, 10))]
    rows, missing = map(np.concatenate, zip(*parts, strict=True))
    np.testing.assert_array_equal(read_points(rows).xyz, XYZ[~missing])


@pytest.mark.parametrize("beam", range(0, 64, 7))
def test_one_dead_beam_is_found(beam):
    rows = XYZ[: 64 * 128].copy()
    rows[beam::64] = 9.5
    assert read_points(rows).dropped == 128


def test_a_few_rows_at_the_origin_are_found_in_a_large_scan():
    assert read_points(np.vstack([XYZ, np.zeros((5, 3))])).dropped == 5


def test_a_covered_sensor_has_no_points():
    cloud = read_points(np.zeros((500, 3)))
    assert (len(cloud), cloud.dropped) == (0, 500)


@pytest.mark.parametrize(
    "xyz",
    [
        XYZ,
        GRID,
        np.vstack([GRID[GRID[:, axis] == 0] for axis in range(3)]),
        np.repeat(GRID, 6, axis=0),
        XYZ[np.random.default_rng(0).integers(20, size=5000)],
        np.zeros((1, 3)),
        np.eye(4)[:, :3],
        np.ones((50, 3)),
        np.empty((0, 3)),
    ],
    ids=["clean", "grid", "planes", "mesh", "resampled", "origin", "tiny", "one point", "empty"],
)
def test_real_points_stay(xyz):
    cloud = PointCloud(xyz)
    assert read_points(cloud) is cloud
