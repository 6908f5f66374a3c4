"""On built files, since ScanNet may not be passed on."""

import json

import numpy as np
import pytest

import davnet
from davnet import InputError
from davnet.data import read_dataset, read_points
from davnet.data.layouts import scannet
from tests.tiny import tiny_recipe

ARRAYS = "scannet_train_detection_data"
BOXES = [[1, 0, 0.5, 0.6, 0.6, 1, 5], [-1, 1, 0.4, 1, 2, 0.8, 39]]


@pytest.fixture
def root(tmp_path):
    """Each scene has 200 points on a chair, on a bin and on the floor."""
    rng = np.random.default_rng(0)
    (tmp_path / ARRAYS).mkdir()
    (tmp_path / "meta_data").mkdir()
    for split, name in (("train", "scene0000_00"), ("val", "scene0001_00")):
        blocks = np.repeat([*BOXES, [0, 0, 0, 4, 4, 0, 2]], 200, axis=0)
        xyz = blocks[:, :3] + blocks[:, 3:6] * rng.uniform(-0.5, 0.5, (600, 3))
        arrays = {
            "vert": np.hstack([xyz, rng.integers(256, size=(600, 3))]).astype(np.float32),
            "sem_label": blocks[:, 6].astype(np.uint32),
            "ins_label": np.repeat([7, 900, 1], 200).astype(np.uint32),
            "bbox": BOXES,
        }
        for kind, array in arrays.items():
            np.save(tmp_path / ARRAYS / f"{name}_{kind}.npy", array)
        (tmp_path / "meta_data" / f"scannetv2_{split}.txt").write_text(f"{name}\n")
    return tmp_path


@pytest.mark.parametrize("folder", [".", ARRAYS])
def test_boxes_get_their_class_names_and_no_yaw(root, folder):
    (scene,) = read_dataset(root / folder, "val")
    assert (scene.id, scene.names) == ("scene0001_00", ("chair", "garbagebin"))
    assert scene.boxes.tolist() == [[*box[:6], 0] for box in BOXES]


def test_only_points_of_the_benchmarks_classes_have_instances(root):
    cloud = read_points(read_dataset(root)[0].scan)
    np.testing.assert_array_equal(cloud.instances, np.repeat([7, 900, -1], 200))
    assert cloud.colour.max() == 1


def test_an_unknown_class_names_file_and_row(root):
    np.save(root / ARRAYS / "scene0000_00_bbox.npy", [BOXES[0], [*BOXES[1][:6], 13]])
    with pytest.raises(InputError, match=r"scene0000_00_bbox\.npy, row 2: NYU40 id 13"):
        read_dataset(root)


def test_missing_point_labels_are_named(root):
    (root / ARRAYS / "scene0000_00_ins_label.npy").unlink()
    with pytest.raises(InputError, match="scene0000_00_ins_label"):
        read_points(read_dataset(root)[0].scan)


def test_missing_split_lists_say_where_to_put_them(root):
    (root / "meta_data").rename(root / "elsewhere")
    with pytest.raises(InputError, match=r"put scannetv2_train\.txt"):
        read_dataset(root)


def test_a_training_step_learns_votes_from_instances(root, tmp_path):
    recipe = tiny_recipe(scannet.TASK, steps=1).replace({"model.preprocessing.colour": True})
    with pytest.warns(UserWarning, match="no boxes.*cabinet, bed, sofa"):
        davnet.train(recipe, root, tmp_path / "run", progress=False)
    logged = json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[0])
    assert 0 < logged["vote"] < logged["loss"] < np.inf
