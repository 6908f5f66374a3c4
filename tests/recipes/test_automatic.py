import numpy as np
import pytest
import torch
from pydantic import ValidationError

import davnet
from davnet import Scene
from davnet.data.loading.batches import Batches
from davnet.recipes import auto
from davnet.training.planning import new_recipe

SCALES = (1 / 16, 1, 16)


def scaled(scenes, factor):
    lengths = np.array([factor] * 6 + [1])
    return [Scene(scene.scan.xyz * factor, scene.boxes * lengths, scene.names, scene.id) for scene in scenes]


def first_assignment(scenes):
    recipe = auto(scenes, minutes=1)
    torch.manual_seed(0)
    detector = recipe.model.build()
    batch = Batches(scenes, recipe.model.task, detector.preprocessing, recipe.augmentation, 4, seed=0)[0]
    return detector.assigner(detector(batch.points).proposals, batch.targets)


def test_the_unit_of_length_changes_no_assignment(rooms):
    small, usual, large = (first_assignment(scaled(rooms, factor)) for factor in SCALES)
    assert usual.positive.any()
    for other in (small, large):
        for field in ("positive", "negative", "labels"):
            assert torch.equal(getattr(other, field), getattr(usual, field))


def test_the_unit_of_length_changes_no_score(rooms, tmp_path):
    scores = []
    for factor in SCALES:
        scenes = scaled(rooms[:2], factor)
        recipe = auto(scenes, minutes=1).replace(augmentation=davnet.data.Augmentation())
        detector = davnet.train(recipe, scenes, tmp_path / str(factor), steps=80, batch_size=2, progress=False)
        scores.append(davnet.evaluate(detector, scenes).mean_ap(0.25))
    assert scores[1] > 20
    assert scores == pytest.approx([scores[1]] * 3, abs=1)


def test_classes_and_sizes_come_from_the_labels():
    boxes = [(0, 0, 0, 2, 1, 1), (5, 0, 0, 4, 1, 3), (9, 0, 0, 1, 1, 1)]
    recipe = auto([(np.zeros((9, 3)), boxes, ["crate", "crate", "bin"])])
    assert {each.name: each.size for each in recipe.model.task.classes} == {"bin": (1, 1, 1), "crate": (3, 1, 2)}
    assert not recipe.model.task.oriented
    assert recipe.augmentation.rotation == 0


def test_more_time_buys_a_larger_model_up_to_a_limit(rooms):
    sizes = [sum(map(torch.numel, auto(rooms, minutes).model.build().parameters())) for minutes in (1, 15, 1e3, 1e6)]
    assert sizes[0] < sizes[1] < sizes[2] == sizes[3]


@pytest.mark.parametrize("minutes", [0, -1, float("nan")])
def test_the_time_must_be_above_zero(rooms, minutes):
    with pytest.raises(ValidationError, match="minutes"):
        auto(rooms, minutes)


def test_more_points_are_drawn_where_objects_hold_few_of_them():
    def points_drawn(side):
        scan = np.random.default_rng(0).uniform(-1, 1, (50_000, 3))
        return auto([(scan, [(0, 0, 0, side, side, 2)])], minutes=1).model.preprocessing.points

    assert points_drawn(side=0.4) == 3 * points_drawn(side=1)


def test_objects_are_pasted_only_where_there_are_few(rooms):
    assert auto(rooms).augmentation.pasting.fill_to.keys() == set(auto(rooms).model.task.names)
    assert auto(rooms * 200).augmentation.pasting is None


@pytest.mark.parametrize(("yaws", "rotation", "flip_y"), [((0.1, 3.1), np.pi / 4, True), ((0.1, 1.6), np.pi, False)])
def test_lidar_scans_are_turned_less_if_their_objects_lie_along_one_line(yaws, rotation, flip_y):
    scan = np.random.default_rng(0).uniform(-30, 30, (5000, 3))
    moves = auto([(scan, [(20, 3, 0, 4, 2, 1.5, yaw) for yaw in yaws])]).augmentation
    assert (moves.rotation, moves.flip_y, moves.flip_x) == (rotation, flip_y, not flip_y)


@pytest.mark.parametrize(("brightest", "used"), [(1, True), (0, False), (255, True)])
def test_a_lidars_intensity_is_used_if_it_varies(brightest, used):
    scan = np.random.default_rng(0).random((5000, 4)) * [50, 50, 3, brightest]
    assert auto([(scan, [(20, 3, 1, 4, 2, 1.5)])]).model.preprocessing.intensity == used


@pytest.mark.parametrize(("shift", "rotation"), [((0, 0), np.pi / 6), ((0, -3), np.pi), ((0, 5000), np.pi)])
def test_scans_are_turned_less_only_if_they_fan_out_from_a_camera_at_the_origin(rooms, shift, rotation):
    moved = [(each.scan.xyz + np.pad(shift, (0, 1)), each.boxes + np.pad(shift, (0, 5))) for each in rooms]
    assert auto(moved).augmentation.rotation == rotation


def test_a_longer_run_gets_less_weight_decay_unless_it_is_set(rooms):
    def decay(**schedule):
        return new_recipe("auto", rooms, {f"schedule.{k}": v for k, v in schedule.items()}).schedule.weight_decay

    assert decay(minutes=1) > decay(minutes=15) > decay(minutes=600)
    assert decay(steps=500) > decay(steps=5000) > decay(steps=500_000) == 0.01
    assert decay(steps=500, weight_decay=0.05) == 0.05
