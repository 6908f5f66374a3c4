from dataclasses import replace

import numpy as np
import pytest
import torch

from davnet import PointCloud, Scene, ops
from davnet.data import Augmentation, LoadedScene, Pasting, read_dataset, read_points
from davnet.data.loading.batches import Batches
from davnet.data.transforms.pasting import ObjectBank
from davnet.data.transforms.preprocessing import Preprocessing
from tests.tiny import TASK


def chair_on_a_floor(i, points=50):
    """The floor's height and the chair's intensity are i / 10 and i + 1. The floor's intensity is 0."""
    rng = np.random.default_rng(i)
    box = np.array([*rng.uniform(-3, 3, 2), i / 10 + 0.5, 0.6, 0.6, 0.98, rng.uniform(-3, 3)])
    floor = np.column_stack([rng.uniform(-5, 5, (3000, 2)), np.full(3000, i / 10), np.zeros(3000)])
    chair = np.column_stack([box[:3] + rng.uniform(-0.2, 0.2, (points, 3)), np.full(points, i + 1)])
    return Scene(PointCloud.from_array(np.vstack([floor, chair])), [box], ["Chair"], str(i))


SCENES = [chair_on_a_floor(i) for i in range(8)]


def loaded(scene):
    return LoadedScene(read_points(scene.scan), scene.boxes, scene.names)


def paste(bank, scene, rng):
    fuller = bank.paste(loaded(scene), rng)
    return fuller, fuller.cloud


def pasted(seed, **settings):
    bank = ObjectBank(Pasting(**{"fill_to": {"chair": 6}} | settings), SCENES, lambda i: loaded(SCENES[i]))
    return paste(bank, SCENES[3], np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(4))
def test_objects_arrive_whole_on_the_floor_and_apart(seed):
    scene, cloud = pasted(seed, shift=1)
    boxes = torch.tensor(scene.boxes)
    assert 1 < len(boxes) <= 6
    assert np.array_equal(scene.boxes[0], SCENES[3].boxes[0])
    assert torch.equal(ops.box_iou_bev(boxes, boxes) > 0, torch.eye(len(boxes), dtype=torch.bool))
    assert scene.boxes[1:, 2] - scene.boxes[1:, 5] / 2 == pytest.approx(0.3)
    for inside in ops.points_in_boxes(torch.tensor(cloud.xyz), boxes).numpy().T:
        marks = cloud.intensity[inside]
        assert (marks == marks.max()).sum() == 50


@pytest.mark.parametrize("settings", [{"probability": 0}, {"min_points": 51}, {"fill_to": {"chair": 1, "sofa": 3}}])
def test_a_scene_that_gets_nothing_stays_as_it_is(settings):
    scene, cloud = pasted(0, **settings)
    assert scene.boxes is SCENES[3].boxes
    assert cloud is SCENES[3].scan


def paste_among(scenes, **fill_to):
    bank = ObjectBank(Pasting(fill_to=fill_to), scenes, lambda i: loaded(scenes[i]))
    return paste(bank, scenes[3], np.random.default_rng(0))


def moved(scene, by, rows=slice(None)):
    xyz = scene.scan.xyz.copy()
    xyz[rows] += by
    return Scene(replace(scene.scan, xyz=xyz), scene.boxes + np.pad(by, (0, 4)), scene.names)


@pytest.mark.parametrize("points", [50, 500])
def test_objects_that_hang_keep_their_height_above_the_floor(points):
    hanging = [moved(chair_on_a_floor(i, points), (0, 0, 2), slice(-points, None)) for i in range(8)]
    scene, _ = paste_among(hanging, chair=6)
    assert len(scene.names) > 2
    assert scene.boxes[:, 2] == pytest.approx(2.8)


def test_objects_come_from_scans_whose_floor_lies_lower_than_they_are_tall():
    def walled(scene):
        wall = np.column_stack([np.full(600, 5), np.linspace(-5, 5, 600), np.linspace(1, 9, 600)])
        return Scene(PointCloud(np.vstack([scene.scan.xyz, wall])), scene.boxes, scene.names)

    scene, _ = paste_among([moved(walled(each), (0, 0, 2 * (i == 3))) for i, each in enumerate(SCENES)], chair=6)
    assert len(scene.names) > 3


def test_objects_that_stand_on_labelled_furniture_never_float():
    def laid_table(i):
        rng = np.random.default_rng(i)
        boxes = np.array([[0, 0, 0.35, 2, 2, 0.72], [*rng.uniform(-0.4, 0.4, 2), 0.77, 0.1, 0.1, 0.1]])
        floor, top = np.pad(rng.uniform(-3, 3, (3000, 2)), ((0, 0), (0, 1))), rng.uniform(-1, 1, (3000, 2))
        parts = floor[np.abs(floor).max(axis=1) > 1], np.column_stack([top, np.full(3000, 0.7)])
        cup = boxes[1, :3] + rng.uniform(-0.05, 0.05, (40, 3))
        return Scene(PointCloud(np.vstack([*parts, cup])), boxes, ["table", "cup"])

    scenes = [laid_table(i) for i in range(8)]
    bank = ObjectBank(Pasting(fill_to={"cup": 8}, shift=2.5), scenes, lambda i: loaded(scenes[i]))
    boxes = paste(bank, scenes[0], np.random.default_rng(0))[0].boxes[2:]
    beside = boxes[np.abs(boxes[:, :2]).max(axis=1) > 1.1]
    assert len(beside) > 1
    assert beside[:, 2] == pytest.approx(0.05)


def test_a_scene_without_room_keeps_its_instance_labels():
    scenes = [Scene(replace(SCENES[0].scan, instances=np.zeros(3050, int)), SCENES[0].boxes, ["chair"])] * 4
    assert paste_among(scenes, chair=3)[1].instances is not None


def test_a_column_that_a_pasted_object_lacks_is_blamed_on_its_scan():
    scenes = [Scene(PointCloud(each.scan.xyz, source="bare"), each.boxes, each.names) for each in SCENES]
    _, cloud = paste_among([*scenes[:3], SCENES[3]], chair=4)
    assert (cloud.intensity, cloud.source) == (None, "bare")


def test_scans_in_survey_coordinates_exchange_objects_too():
    scene, _ = paste_among([moved(each, (5e5 + 100 * i, 4e6, 30 * i)) for i, each in enumerate(SCENES)], chair=6)
    assert len(scene.names) > 3


def test_an_object_leaves_behind_the_labelled_objects_inside_it():
    def with_a_bag(scene):
        bag = scene.boxes[0] * [1, 1, 1, 0.1, 0.1, 0.1, 1]
        points = np.vstack([np.column_stack([scene.scan.xyz, scene.scan.intensity]), [*bag[:3], 99]])
        return Scene(PointCloud.from_array(points), [scene.boxes[0], bag], ["chair", "bag"])

    scene, cloud = paste_among([with_a_bag(each) for each in SCENES], chair=6)
    assert scene.names.count("chair") > 2
    assert (cloud.intensity == 99).sum() == 1


def test_batches_repeat_and_have_room_for_pasted_boxes():
    def batch():
        augmentation = Augmentation(pasting=Pasting(fill_to={"chair": 4}))
        return Batches(SCENES, TASK, Preprocessing(256), augmentation, 2, seed=0, static=True)[5]

    assert torch.equal(batch().points, batch().points)
    assert batch().targets.real.sum() > 2
    assert batch().targets.boxes.shape == (2, 5, 7)


def crates(stacked):
    """Scenes of two cubes of 1 m, side by side or one on the other."""
    rng, made = np.random.default_rng(0), []
    for _ in range(12):
        centres = np.array([[0, 0, 0.5], [0, 0, 1.5] if stacked else [1.5, 0, 0.5]]) + np.pad(
            rng.uniform(-1, 1, 2), (0, 1)
        )
        points = centres[:, None] + rng.uniform(-0.5, 0.5, (2, 300, 3))
        floor = np.pad(rng.uniform(-4, 4, (2000, 2)), ((0, 0), (0, 1)))
        made.append(Scene(PointCloud(np.vstack([*points, floor])), np.hstack([centres, np.ones((2, 3))])))
    return made


def pasted_crates(scenes):
    bank = ObjectBank(Pasting(fill_to={"object": 20}, shift=2), scenes, lambda i: loaded(scenes[i]))
    return [paste(bank, scenes[0], np.random.default_rng(seed)) for seed in range(4)]


@pytest.mark.parametrize("stacked", [False, True])
def test_objects_land_on_others_only_if_their_class_does_so_in_the_data(stacked):
    results = pasted_crates(crates(stacked))
    bottoms = np.concatenate([scene.boxes[2:, 2] - 0.5 for scene, _ in results])
    assert (bottoms > 0.9).any() == stacked
    for scene, _ in results:
        assert ops.box_iou_3d(*[torch.tensor(scene.boxes)] * 2).triu(1).max() < 1e-9


def street(i, slope, reflections):
    """Four cars on a road. Beside it are trees, which hide the ground under them."""
    rng = np.random.default_rng(i)
    road = np.column_stack([rng.uniform((0, -8), (60, 8), (4000, 2)), rng.normal(0, 0.02, 4000)])
    road[: int(reflections * len(road)), 2] = rng.uniform(-3, -0.5, int(reflections * len(road)))
    trees = rng.uniform((0, 8, 0.9), (60, 14, 5), (2000, 3))
    centres = np.column_stack([np.arange(8, 51, 14) + rng.uniform(-4, 4, 4), rng.uniform(-7, 7, 4), np.full(4, 0.8)])
    cars = centres[:, None] + rng.uniform(-0.7, 0.7, (4, 60, 3))
    xyz = np.vstack([road, trees, *cars, [[30, 0, -9999], [31, 1, 300]]])
    for rows in (xyz, centres):
        rows[:, 2] += slope * rows[:, 0]
    return Scene(PointCloud(xyz), np.hstack([centres, np.tile([4, 1.8, 1.6], (4, 1))]), ["car"] * 4)


def pasted_boxes(scenes, pasting):
    """For each scene: the boxes that it gains."""
    bank = ObjectBank(pasting, scenes, lambda i: loaded(scenes[i]))
    for i, scene in enumerate(scenes):
        fuller = paste(bank, scene, np.random.default_rng(i))[0]
        yield fuller.boxes[len(scene.names) :]


@pytest.mark.parametrize(("slope", "reflections"), [(0, 0), (0.1, 0), (-0.05, 0.12)])
def test_cars_stand_on_the_road_and_not_on_trees_or_reflections(slope, reflections):
    scenes = [street(i, slope, reflections) for i in range(8)]
    boxes = np.vstack(list(pasted_boxes(scenes, Pasting(fill_to={"car": 20}, shift=6))))
    assert len(boxes) > 40
    assert np.abs(boxes[:, 2] - 0.8 - slope * boxes[:, 0]).max() < 0.25


def test_cars_stand_on_real_roads(real_data):
    scenes, heights = read_dataset(real_data / "kitti-mini", "train")[::4], []
    for scene, boxes in zip(scenes, pasted_boxes(scenes, Pasting(fill_to={"Car": 20})), strict=True):
        xyz = read_points(scene.scan).xyz
        road = xyz[np.abs(xyz[:, 2] + 1.7) < 0.5]  # The sensor is 1.7 m above it.
        rows, on = np.column_stack([road[:, :2], np.ones(len(road))]), slice(None)
        for within in (0.3, 0.2, 0.1, 0.1, 0.1):
            plane = np.linalg.lstsq(rows[on], road[on, 2])[0]
            on = np.abs(road[:, 2] - rows @ plane) < within
        heights += list(boxes[:, 2] - boxes[:, 5] / 2 - boxes[:, :2] @ plane[:2] - plane[2])
    assert len(heights) > 150
    assert np.mean(np.abs(heights) > 0.5) < 0.02


def test_cups_stay_on_a_table_that_has_no_label():
    def laid_table(i):
        rng = np.random.default_rng(i)
        floor, top = np.pad(rng.uniform(-2, 2, (4000, 2)), ((0, 0), (0, 1))), rng.uniform(-1, 1, (1000, 2))
        box = np.array([*rng.uniform(-0.7, 0.7, 2), 0.75, 0.1, 0.1, 0.1])
        parts = floor[np.abs(floor).max(axis=1) > 1], np.column_stack([top, np.full(1000, 0.7)])
        return Scene(PointCloud(np.vstack([*parts, box[:3] + rng.uniform(-0.05, 0.05, (40, 3))])), [box], ["cup"])

    boxes = np.vstack(list(pasted_boxes([laid_table(i) for i in range(8)], Pasting(fill_to={"cup": 8}))))
    assert len(boxes) > 20
    assert boxes[:, 2] == pytest.approx(0.75, abs=0.02)


def test_a_full_bank_keeps_every_object_and_thins_the_densest(monkeypatch):
    monkeypatch.setattr("davnet.data.transforms.pasting.bank.MOST_STORED_POINTS", 1000)
    scenes = [chair_on_a_floor(i, points=20 if i % 2 else 900) for i in range(8)]
    bank = ObjectBank(Pasting(fill_to={"chair": 9}), scenes, lambda i: loaded(scenes[i]))
    counts = sorted(len(each.cloud) for each in bank._objects["chair"])
    assert counts[:4] == [20] * 4
    assert len(counts) == 8
    assert 800 < sum(counts) <= 1000
