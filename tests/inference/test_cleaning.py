"""Scans as sensors give them, from `predict` to the boxes."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import davnet
from benchmarks import faults
from davnet import InputError
from davnet.data.geometry import rotation
from davnet.metrics.evaluation import detect_scenes
from tests.tiny import tiny_model

CENTRES = np.array([[-1.5, 2, -1], [0, 3.5, -1], [1.2, 2.2, -1], [1.5, 4.4, -1]])


def yard(count=12_000):
    """Crates of 0.6 m on pallets, a floor 1.5 m under the origin, and two walls."""
    rng = np.random.default_rng(0)
    faces = rng.uniform(-0.3, 0.3, (count // 2, 3))
    faces[np.arange(len(faces)), rng.integers(3, size=len(faces))] = rng.choice([-0.3, 0.3], len(faces))
    floor = rng.uniform([-2.5, 1, -1.5], [2.5, 5.5, -1.5], (count // 3, 3))
    walls = rng.uniform([-2.5, 5.5, -0.4], [2.5, 5.5, 0.5], (count // 6, 3))
    return rng.permutation(np.vstack([faces + rng.choice(CENTRES, len(faces)), floor, walls]))


def assert_finds_crates(found, centres=CENTRES):
    sure = found.above(0.5)
    distances = np.linalg.norm(sure.boxes[:, None, :3] - centres, axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(centres)))
    assert distances.min(axis=1).max() < 0.05


@pytest.mark.filterwarnings("ignore:.*dropped")
@pytest.mark.parametrize("name", [name for name in faults.FAULTS if "rises" not in name])
def test_each_fault_gives_the_clean_boxes(crate_finder, name):
    xyz, restore = faults.FAULTS[name](yard(), 1.0, np.random.default_rng(1))
    assert_finds_crates(restore(crate_finder.predict(xyz)))


@pytest.mark.parametrize("height", [-9999, 300])
@pytest.mark.parametrize("count", [3, 1000])
def test_points_far_above_or_below_are_left_out(height, count):
    xyz = yard()
    xyz[:count, 2] = height
    (part,) = tiny_model().build().preprocessing.parts(davnet.PointCloud(xyz))
    np.testing.assert_array_equal(part.xyz, xyz[count:])


def test_every_storey_of_a_wide_building_is_searched(crate_finder):
    shifts = np.array([[5 * i, 0, 3 * level] for i in range(3) for level in range(3)])
    found = crate_finder.predict(np.vstack([yard() + shift for shift in shifts]))
    assert_finds_crates(found, np.vstack([CENTRES + shift for shift in shifts]))


def test_a_leaning_scan_gets_boxes_in_its_own_frame_from_every_interface(crate_finder):
    tilt = rotation([math.radians(25), 0, 0], "x")
    xyz = yard() @ tilt.T
    found = crate_finder.predict(xyz)
    assert_finds_crates(found, CENTRES @ tilt.T)
    np.testing.assert_allclose(found.rotations, [tilt] * len(found), atol=0.01)
    np.testing.assert_array_equal(detect_scenes(crate_finder, [davnet.Scene(xyz)])[0].boxes, found.boxes)
    shown = davnet.show(xyz, crate_finder, min_score=0).content
    np.testing.assert_array_equal(shown.found.rotations, found.rotations)
    seeds = shown.votes[:, 0]
    assert np.linalg.norm(seeds[:, None] - xyz, axis=2).min(axis=1).max() < 1e-4


def test_rotations_follow_the_files_axes(crate_finder):
    tilt = rotation([0, 0, math.radians(20)], "z")
    to_file = davnet.ScanFormat(up="y").rotation
    found = crate_finder.predict(yard() @ to_file @ tilt.T, up="y")
    assert_finds_crates(found, CENTRES @ to_file @ tilt.T)
    np.testing.assert_allclose(found.rotations, [tilt] * len(found), atol=0.01)


def test_a_level_scan_and_a_hillside_stay_as_they_are(rooms):
    detector = tiny_model().replace({"preprocessing.upright": True}).build()
    for room in rooms:
        for rise in (0, 0.15, 0.3):
            found = detector.predict(room.scan.xyz + rise * room.scan.xyz[:, 1:2] * [0, 0, 1])
            assert len(found) > 0
            np.testing.assert_array_equal(found.rotations[:, 2, 2], 1)


def test_a_clean_scan_gives_exactly_what_it_does_without_cleaning(rooms):
    plain = tiny_model().replace({"preprocessing.storeys": False, "preprocessing.upright": False}).build()
    cleaning = tiny_model().replace({"preprocessing.view": math.pi / 2}).build()
    cleaning.load_state_dict(plain.state_dict())
    for room in rooms:
        np.testing.assert_array_equal(cleaning.predict(room.scan).boxes, plain.predict(room.scan).boxes)


def test_a_model_that_learned_from_leaning_scans_before_that_was_recorded_keeps_its_results(crate_finder):
    xyz = yard() @ rotation([math.radians(20), 0, 0], "x").T
    decode = crate_finder.decode

    def sure_if_leaning(output):
        leans = (output.points.features[0, :, 0] < 0.02).float().mean() < 0.1
        return replace(found := decode(output), confidence=(found.confidence > 0) * (0.9 if leans else 0.3))

    crate_finder.decode = sure_if_leaning
    assert crate_finder.predict(xyz).tilt is None
    crate_finder._preprocessing = replace(crate_finder.preprocessing, upright=True, storeys=True)
    assert crate_finder.predict(xyz).tilt is not None


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_turned_scan_gives_the_same_boxes_turned(rooms, degrees):
    detector = tiny_model().replace({"preprocessing.view": math.pi / 2}).build()
    expected = detector.predict(rooms[0].scan)
    xyz, restore = faults.turned(rooms[0].scan.xyz, 1, None, degrees)
    found = restore(detector.predict(xyz))
    assert len(found) == len(expected) > 0
    np.testing.assert_allclose(found.boxes[:, :6], expected.boxes[:, :6], atol=1e-4)
    np.testing.assert_allclose(found.rotations, expected.rotations, atol=1e-4)


def test_an_exported_program_levels_turns_and_cleans_as_predict_does(rooms, tmp_path):
    measured = {"preprocessing.view": math.pi / 2, "preprocessing.upright": True, "preprocessing.storeys": True}
    detector = tiny_model().replace(measured).build()
    davnet.export(detector, tmp_path / "model.pt2")
    program = davnet.load_program(tmp_path / "model.pt2")
    xyz = faults.reflections(rooms[0].scan.xyz, 1, np.random.default_rng(0))[0] @ rotation([0.4, 0, 2], "xz").T
    expected, exported = detector.predict(xyz), program(torch.from_numpy(xyz))
    assert len(expected) > 0
    assert expected.tilt is not None
    for name in ("boxes", "rotations", "uncertainty"):
        np.testing.assert_allclose(exported[name], getattr(expected, name), atol=1e-4)
    with pytest.raises(InputError, match="several storeys"):
        program(torch.from_numpy(np.vstack([yard(), yard() - [0, 0, 3]])))


@pytest.mark.parametrize(
    ("option", "value", "count"),
    [("up", "y", 12_000), ("up", "-y", 12_000), ("unit", "ft", 12_000), ("unit", "cm", 10**6)],
)
def test_a_misread_scan_is_refused_with_the_option_that_reads_it(crate_finder, option, value, count):
    to_file = np.linalg.inv(davnet.ScanFormat(**{option: value}).box_matrix[:3, :3])
    xyz = yard(count) @ to_file.T
    with pytest.raises(InputError, match=f"ass --{option} {value} "):
        crate_finder.predict(xyz)
    assert len(crate_finder.predict(xyz, **{option: value}).above(0.5)) == len(CENTRES)


def test_a_scan_that_is_upside_down_is_refused(crate_finder):
    with pytest.raises(InputError, match="ass --up -z "):
        crate_finder.predict(yard() * [1, -1, -1])


@pytest.mark.parametrize("degrees", [45, 60])
def test_a_model_for_flat_scenes_levels_a_steep_view_of_a_table(degrees):
    rng, tilt = np.random.default_rng(0), rotation([math.radians(degrees), 0, 0], "x")
    table = np.vstack([yard(3000), rng.uniform([-2.5, 1, -1.5], [2.5, 5.5, -1.5], (9000, 3))])
    found = (
        tiny_model()
        .replace({"preprocessing.aspect": 0.4, "preprocessing.upright": True})
        .build()
        .predict(table @ tilt.T, up="z")
    )
    np.testing.assert_allclose(found.tilt, tilt, atol=0.01)


def test_a_stated_up_axis_is_believed(crate_finder):
    assert len(crate_finder.predict(yard() @ davnet.ScanFormat(up="y").rotation, up="z")) > 0


def test_a_stated_unit_is_believed(crate_finder):
    assert len(crate_finder.predict(yard() / 0.3048, unit="m").above(0.5)) == 0


def test_a_bare_table_seen_from_above_is_not_taken_for_a_ceiling(crate_finder):
    top_under_the_sensor = yard() * [1, -1, -1] - [0, 3, 2]
    assert crate_finder.predict(top_under_the_sensor).tilt is None


def test_a_tall_hall_is_not_taken_for_another_unit(crate_finder):
    shifts = np.array([[5 * i, 5 * j, 0] for i in range(3) for j in range(3)])
    roof = np.random.default_rng(0).uniform([-2.5, 1, 6], [12.5, 15.5, 6], (10_000, 3))
    found = crate_finder.predict(np.vstack([roof, *(yard() + shift for shift in shifts)]))
    assert_finds_crates(found, np.vstack([CENTRES + shift for shift in shifts]))
