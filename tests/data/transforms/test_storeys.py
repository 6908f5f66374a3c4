import numpy as np
import pytest

import davnet
from benchmarks import faults
from davnet.data.transforms.preprocessing import floor_of
from davnet.data.transforms.storeys import find_storeys


def floor_errors(scans, scale, largest, fault):
    """For each scan, how far the floor of its fullest storey moves, in units of ``scale``."""
    errors = []
    for i, clean in enumerate(scans):
        xyz, _ = faults.FAULTS[fault](clean, scale, np.random.default_rng(i))
        rows = max(find_storeys(xyz, scale, largest), key=len, default=slice(None))
        errors.append(abs(floor_of(xyz[rows]) - floor_of(clean)) / scale)
    return np.array(errors)


UNDERNEATH = ["clean", "2% reflected under the floor", "3% on a floor 0.5 m lower", "30% on a floor 0.75 m lower"]


@pytest.mark.parametrize("fault", UNDERNEATH)
@pytest.mark.parametrize("factor", [1 / 16, 1])
def test_the_floor_of_simulated_rooms_is_found_at_any_scale(rooms, fault, factor):
    assert floor_errors([factor * room.scan.xyz for room in rooms], factor, 2 * factor, fault).max() < 0.1


@pytest.mark.parametrize("fault", UNDERNEATH)
@pytest.mark.parametrize("name", ["tabletop", "nyu-rooms"])
def test_the_floor_of_real_scans_is_found(real_data, name, fault):
    scenes = davnet.data.read_dataset(real_data / name)
    task = davnet.data.derive_task(scenes)
    scans = [davnet.data.read_points(scene.scan).xyz for scene in scenes[:45]]
    errors = floor_errors(scans, task.scale, max(max(each.size) for each in task.classes), fault)
    assert (errors < 0.15).mean() > 0.9


def test_a_table_and_the_floor_beside_it_each_keep_their_objects():
    rng = np.random.default_rng(0)

    def block(low, high, count):
        return rng.uniform(low, high, (count, 3))

    upper = np.vstack([block([0, 0, 0.75], [1, 1, 0.752], 6000), block([0.4, 0.4, 0.75], [0.5, 0.5, 0.9], 1000)])
    lower = np.vstack([block([1, 0, 0], [2, 1, 0.002], 3000), block([1.5, 0.4, 0], [1.6, 0.5, 0.15], 500)])
    leg = block([0, 0, 0], [0.03, 0.03, 0.7], 500)
    storeys = find_storeys(np.vstack([upper, lower, leg]), 0.15, 0.15)
    assert sorted((rows.min(), rows.max()) for rows in storeys) == [(0, 6999), (7000, 10_999)]


def test_a_bed_and_a_ceiling_are_not_floors():
    rng = np.random.default_rng(0)
    parts = [([0, 0, 0], [5, 5, 0], 1000), ([1, 1, 0.5], [3, 2.6, 0.5], 4000), ([0, 0, 2.5], [5, 5, 2.5], 5000)]
    parts.append(([0, 0, 0], [5, 0, 2.5], 2000))
    assert find_storeys(np.vstack([rng.uniform(low, high, (count, 3)) for low, high, count in parts]), 1, 2) == []


@pytest.mark.parametrize("rise", [-0.2, -0.05, -0.02, 0.02, 0.05, 0.2])
@pytest.mark.parametrize("thinning", [False, True])
def test_a_slope_is_one_storey_even_where_its_far_end_is_sparse(rise, thinning):
    rng = np.random.default_rng(0)
    ground = rng.random((9000, 3)) ** [3 if thinning else 1, 1, 1] * [15, 8, 0]
    posts = rng.random((3000, 3)) * [0.3, 0.3, 1] + rng.choice(ground[:20], 3000)
    xyz = np.vstack([ground, posts])
    assert find_storeys(xyz + rise * xyz[:, :1] * [0, 0, 1], 1, 1) == []


def test_a_pitched_roof_is_no_storey(rooms):
    rng, xyz = np.random.default_rng(0), rooms[0].scan.xyz
    roof = rng.uniform(xyz.min(axis=0), xyz.max(axis=0), xyz.shape)
    roof[:, 2] = xyz[:, 2].max() + 1 + 0.3 * (roof[:, 0] - roof[:, 0].min())
    assert find_storeys(np.vstack([xyz, roof]), 1, 2) == []


def test_a_table_stays_although_its_objects_are_seen_only_from_their_middles_up():
    rng = np.random.default_rng(0)
    table, tops = rng.uniform([0, 0, 0], [3, 2, 0], (4000, 3)), rng.uniform([0, 3, 0.4], [1, 4, 0.8], (1000, 3))
    assert find_storeys(np.vstack([table, tops]), 1, 1) == []
