"""What training records of its scans, and how it copes with faulty ones."""

import math

import numpy as np
import pytest
import torch

import davnet
from benchmarks import faults
from davnet import InputError, Scene
from davnet.data import Augmentation
from davnet.data.geometry import inside, rotation
from davnet.data.loading.batches import Batches
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.training.planning import new_recipe
from tests.tiny import TASK, tiny_recipe
from tests.training.runs import scenes, train


def measured(data, recipe=None, **changes):
    return new_recipe(recipe or tiny_recipe(), data, changes).model.preprocessing


def test_level_scans_that_look_one_way_are_recorded_as_such(rooms):
    inputs = measured(rooms)
    assert (inputs.storeys, inputs.upright) == (True, True)
    assert inputs.view == pytest.approx(math.pi / 2, abs=0.1)
    assert measured(rooms, tiny_recipe().replace({"augmentation.rotation": math.pi})).view is None


def test_a_model_for_scans_that_lean_levels_none(rooms):
    tilt = rotation([0.3, 0, 0], "x")
    assert measured([Scene(room.scan.xyz @ tilt.T, room.boxes, room.names) for room in rooms]).upright is False


def test_the_tops_of_cartons_seen_from_above_are_not_taken_for_a_floor():
    rng = np.random.default_rng(0)
    floor, tops = rng.uniform([0, 0, 0], [3, 0.3, 0], (300, 3)), rng.uniform([0, 0.3, 0.8], [3, 3, 0.82], (3000, 3))
    assert measured([Scene(np.vstack([floor, tops]), [(1, 1, 0.41, 1, 1, 0.82)], ["chair"])]).storeys is False


@pytest.mark.parametrize("height", [-9999, 300])
def test_stray_points_leave_batch_norms_statistics_as_they_were(tmp_path, height):
    strays = np.array([[0, 0, height], [1, 0, height], [0, 1, height]])
    faulty = [Scene(np.vstack([each.scan, strays]), each.boxes, each.names, each.id) for each in scenes()]
    clean = train(tmp_path / "clean", check=False).state_dict()
    torch.testing.assert_close(train(tmp_path / "faulty", data=faulty, check=False).state_dict(), clean)


def test_training_takes_one_storey_at_a_time_with_its_own_boxes(rooms):
    room, down = rooms[0], np.eye(7)[2] * 4
    xyz, _ = faults.reflections(
        np.vstack([room.scan.xyz, room.scan.xyz - down[:3]]), 1, np.random.default_rng(0), 0.005
    )
    house = Scene(xyz, np.vstack([room.boxes, room.boxes - down]), ["chair"] * 2 * len(room.boxes))
    batch = Batches([house], TASK, Preprocessing(8192, storeys=True), Augmentation(), 8, seed=0)[0]
    assert batch.points[..., 3].max() < 2.8
    assert len(set(batch.points[..., 2].mean(dim=1).div(4).round().tolist())) == 2
    for points, boxes, real in zip(batch.points, batch.targets.boxes, batch.targets.real, strict=True):
        assert real.sum() == len(room.boxes)
        assert inside(points[:, :3].numpy(), boxes[real].numpy()).any(axis=0).all()


def test_a_model_needs_intensity_only_if_the_user_asked_for_it(real_data):
    frames = davnet.data.read_dataset(real_data / "kitti-mini")[:6]
    cloud = davnet.data.read_points(frames[0].scan)
    detector = new_recipe("auto", frames, {"schedule.minutes": 1}).model.build()
    assert detector.config.preprocessing.intensity
    expected = detector.predict(cloud)
    wide = detector.predict(np.column_stack([cloud.xyz, cloud.intensity.astype(float) * 65535]))
    np.testing.assert_allclose(wide.boxes, expected.boxes, atol=1e-3)
    assert len(detector.predict(cloud.xyz)) > 0
    with pytest.raises(InputError, match="needs intensity"):
        new_recipe("auto", frames, {"model.preprocessing.intensity": True}).model.build().predict(cloud.xyz)
