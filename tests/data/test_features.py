import math

import laspy
import numpy as np
import pytest
import torch
from pydantic import ValidationError

import davnet
from davnet import InputError, PointCloud, ScanFormat, Scene
from davnet.data import (
    Augmentation,
    Pasting,
    PointFeature,
    PreprocessingConfig,
    SceneDataset,
    derive_task,
    measure_features,
    read_points,
)
from davnet.data.geometry import turn
from davnet.inference.pose import Pose
from davnet.inference.preparing import prepare
from tests.data.runs import QUIET, record_inputs, train_with_a_break
from tests.tiny import TASK, tiny_recipe

ROWS = np.random.default_rng(0).integers(-800, 800, (200, 7)) / 8
NAMES = ["x", "y", "z", "speed", "nx", "ny", "nz"]
COLUMNS = dict(zip(NAMES, ROWS.T, strict=True))
BOTH = "speed", "normal"


def _text(header, **options):
    return lambda path: np.savetxt(path, ROWS, header=header, comments="", **options)


def _las(path):
    data = laspy.create(point_format=1)
    data.header.scales = [0.001] * 3
    data.add_extra_dims([laspy.ExtraBytesParams(name, "f4") for name in ("Speed", "NormalX", "NormalY", "NormalZ")])
    data.x, data.y, data.z, data.Speed, data.NormalX, data.NormalY, data.NormalZ = ROWS.T
    data.write(path)


_PLY = "ply\nformat ascii 1.0\nelement vertex 200\n" + "".join(f"property float {name}\n" for name in NAMES)
_PCD = "FIELDS x y z speed normal_x normal_y normal_z\nSIZE" + " 4" * 7 + "\nTYPE" + " F" * 7
WRITERS = {
    "a.ply": _text(f"{_PLY}end_header"),
    "a.pcd": _text(f"{_PCD}\nWIDTH 200\nHEIGHT 1\nPOINTS 200\nDATA ascii"),
    "a.csv": _text("X,Y,Z,Speed,Nx,Ny,Nz", delimiter=","),
    "a.las": _las,
    "a.npy": lambda path: np.save(path, np.rec.fromarrays(ROWS.T, names=NAMES)),
    "a.npz": lambda path: np.savez(path, points=ROWS[:, :3], speed=ROWS[:, 3], normals=ROWS[:, 4:]),
}


def rows_of(cloud):
    return np.column_stack([cloud.xyz, cloud.features["speed"], cloud.features["normal"]])


@pytest.mark.parametrize("name", WRITERS)
def test_features_are_read_by_name_and_only_if_asked_for(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert rows_of(read_points(tmp_path / name, features=BOTH)) == pytest.approx(ROWS)
    assert not read_points(tmp_path / name).features
    with pytest.raises(InputError, match=rf"{name}: the feature 'rcs' is read from rcs, but the scan"):
        read_points(tmp_path / name, features=["rcs"])


def test_features_are_read_from_a_data_frame():
    class Frame:
        columns = NAMES[::-1]
        __getitem__ = COLUMNS.__getitem__

    assert rows_of(read_points(Frame(), features=BOTH)) == pytest.approx(ROWS)


def test_features_stay_with_their_points_when_some_are_dropped():
    rows = np.vstack([np.full(7, np.nan), np.zeros((9, 7)), ROWS])
    with pytest.warns(UserWarning, match="dropped"):
        cloud = read_points(rows, ScanFormat(columns=",".join(NAMES)), BOTH)
    assert rows_of(cloud) == pytest.approx(ROWS)


def test_vectors_follow_the_up_axis_and_levelling_but_not_the_unit():
    cloud = read_points(COLUMNS | {"nx": ROWS[:, 0], "ny": ROWS[:, 1], "nz": ROWS[:, 2]}, features=BOTH)
    for moved, factor in [
        (read_points(cloud, ScanFormat(up="y", unit="cm"), BOTH), 100),
        (Pose(turn(0.3)[[2, 0, 1]][:, [2, 0, 1]], 1.0).apply(cloud), 1),
    ]:
        assert not np.allclose(moved.features["normal"], ROWS[:, :3])
        assert moved.features["normal"] == pytest.approx(factor * moved.xyz, abs=1e-4)
        assert moved.features["speed"] == pytest.approx(ROWS[:, 3])


@pytest.mark.parametrize(
    ("features", "message"),
    [(["nx"], "one component of a vector"), (["intensity"], "built in"), (["rcs", "RCS"], "named once")],
)
def test_features_that_would_be_wrong_are_refused(features, message):
    with pytest.raises(ValidationError, match=message):
        PreprocessingConfig(features=features)


def test_features_are_standardised_and_stated_scales_are_kept():
    columns = COLUMNS | {"speed": np.append(np.nan, 500 + ROWS[1:, 3]), "flag": np.full(200, 0.1), "rcs": ROWS[:, 3]}
    features = measure_features([*BOTH, "flag", PointFeature(name="rcs", mean=0, std=2)], [Scene(columns)])
    inputs = PreprocessingConfig(points=200, height=False, features=features).build(TASK)
    sample = inputs.sample(columns, np.random.default_rng(0))
    values = sample.points.numpy()[sample.indices.argsort(), 3:]
    assert (values[0, 0], values[1:, 0].mean(), values[1:, 0].std()) == pytest.approx((0, 0, 1), abs=1e-5)
    assert values[:, 1:4] == pytest.approx(ROWS[:, 4:] / math.sqrt(np.square(ROWS[:, 4:]).sum(axis=1).mean()))
    assert values[:, 4:] == pytest.approx(np.column_stack([np.zeros(200), ROWS[:, 3] / 2]), abs=1e-6)


def marked(room):
    """Each point's speed is its box's length, and its normal leads to that box's centre."""
    xyz = room.scan.xyz[::4]
    held = davnet.ops.points_in_boxes(torch.tensor(xyz), torch.tensor(room.boxes)).numpy()
    own, alone = room.boxes[held.argmax(axis=1)], held.sum(axis=1) == 1
    features = {"speed": own[:, 3] * alone, "normal": (own[:, :3] - xyz) * alone[:, None]}
    return Scene(PointCloud(xyz, features=features), room.boxes, room.names)


@pytest.mark.parametrize("more", [{"crop": 4}, {"pasting": Pasting(fill_to={"chair": 9}, shift=1)}], ids=str)
def test_features_survive_augmentation_and_vectors_turn_with_the_scene(rooms, more):
    moves = Augmentation(flip_x=True, flip_y=True, rotation=math.pi, translation=1, **more)
    inputs = PreprocessingConfig(points=2000, features=BOTH)
    matched = 0
    for points, boxes, _, _ in SceneDataset(list(map(marked, rooms)), derive_task(rooms), inputs, moves):
        rows, own = torch.nonzero(points[:, 4:5] == boxes[:, 3], as_tuple=True)
        gaps = torch.cdist((points[rows, :3] + points[rows, 5:]).double(), boxes[:, :3].double())
        assert (gaps.amin(dim=1) < 1e-4).all()
        assert len(own.unique()) >= len(boxes) // 2
        matched += len(rows)
    assert matched > 1000


def test_each_tile_has_its_own_points_features():
    xyz = np.random.default_rng(0).uniform(0, (40, 40, 1), (5000, 3))
    inputs = PreprocessingConfig(points=64, height=False, features=["east"], scene_width=8, upright=False).build(TASK)
    samples = list(prepare(PointCloud(xyz, features={"east": xyz[:, 0]}), inputs, 0, True).samples)
    assert len(samples) > 4
    for sample in samples:
        assert sample.points[:, 3].numpy() == pytest.approx(sample.points[:, 0].numpy() + sample.origin[0], abs=1e-4)


def test_a_model_stores_its_features_resumes_and_needs_them(rooms, tmp_path, monkeypatch):
    scenes, recipe = [marked(room) for room in rooms[:2]], tiny_recipe(derive_task(rooms[:2]))
    overrides = {"model.preprocessing.features": "speed,normal"}
    detector = train_with_a_break(recipe, scenes, tmp_path, monkeypatch, overrides=overrides)
    assert (
        detector.config.preprocessing.features == measure_features(BOTH, scenes) != measure_features(BOTH, scenes[1:])
    )
    davnet.train("tiny", scenes, tmp_path / "run", overrides=overrides, resume=True, **QUIET)

    cloud = scenes[0].scan
    table = dict(zip(NAMES, rows_of(cloud).T, strict=True))
    inputs = record_inputs(monkeypatch)
    detector.predict(table)
    speed = detector.config.preprocessing.features[0]
    seen = inputs[-1][0, :, 4].unique().numpy() * speed.std + speed.mean
    assert len(seen) > 1
    assert np.abs(seen[:, None] - np.unique(table["speed"])).min(axis=1).max() < 1e-5
    davnet.show(table, detector)
    with pytest.raises(InputError, match="train with --columns"):
        davnet.export(detector, tmp_path / "model.pt2")
    with pytest.raises(InputError, match=r"the feature 'speed' .* does not name its columns"):
        detector.predict(cloud.xyz)
    with pytest.raises(InputError, match=r"scene bare: .* the feature 'speed' is needed"):
        davnet.train(
            recipe, scenes, tmp_path / "b", val=[Scene(rooms[2], rooms[2].boxes, id="bare")], overrides=overrides
        )


def test_training_turns_vectors_and_shifts_scenes(rooms, tmp_path, monkeypatch):
    xyz, moves = rooms[0].scan.xyz[::8], Augmentation(flip_x=True, rotation=math.pi, translation=1)
    scene = Scene(PointCloud(xyz, features={"normal": xyz}), rooms[0].boxes, rooms[0].names)
    recipe = tiny_recipe(derive_task([scene]), steps=1).replace(
        {"augmentation": moves, "model.preprocessing.features": [{"name": "normal", "std": 1}]}
    )
    inputs = record_inputs(monkeypatch)
    davnet.train(recipe, [scene], tmp_path, **QUIET)
    offsets = inputs[0][..., :3] - inputs[0][..., 4:]
    assert offsets.std(dim=1).max() < 1e-5
    assert offsets[0, 0, 2] != pytest.approx(offsets[1, 0, 2].item(), abs=0.01)
