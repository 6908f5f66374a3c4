import pickle
from pathlib import Path

import numpy as np
import pytest

from davnet import InputError
from davnet.data import read_dataset, read_points

BOXES = np.array([[1, 2, 0.5, 1, 2, 1], [3, 3, 0.2, 0.4, 0.4, 0.4]])
QUARTER_TURN = np.array([[0.0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def older():
    annotations = {"gt_num": 2, "class": np.array([2, 17]), "name": np.array(["chair", "garbagebin"])}
    masks = {f"pts_{kind}_mask_path": f"{kind}_mask/a.bin" for kind in ("instance", "semantic")}
    annotations |= {"gt_boxes_upright_depth": np.asfortranarray(BOXES), "axis_align_matrix": QUARTER_TURN}
    return [
        {"pts_path": "points/a.bin", "annos": annotations} | masks,
        {"pts_path": "points/b.bin", "annos": {"gt_num": 0}},
    ]


def current():
    instances = [
        {"bbox_3d": box.tolist(), "bbox_label_3d": np.int64(label)} for box, label in zip(BOXES, (2, 17), strict=True)
    ]
    first = {
        "lidar_points": {"lidar_path": "a.bin"},
        "instances": instances,
        "axis_align_matrix": QUARTER_TURN.tolist(),
    }
    first |= {f"pts_{kind}_mask_path": "a.bin" for kind in ("instance", "semantic")}
    return {"metainfo": {}, "data_list": [first, {"lidar_points": {"lidar_path": "b.bin"}, "instances": []}]}


@pytest.mark.parametrize("infos", [older, current])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_scannets_points_are_aligned_with_its_boxes_in_either_layout(tmp_path, infos, protocol):
    arrays = {"points": np.float32([[2, 9, 0.5, 255, 0, 0], [0] * 6]), "instance_mask": [4, 1], "semantic_mask": [5, 2]}
    for name, array in arrays.items():
        (tmp_path / name).mkdir()
        np.asarray(array).tofile(tmp_path / name / "a.bin")
    (tmp_path / "scannet_infos_val.pkl").write_bytes(pickle.dumps(infos(), protocol))
    first, second = read_dataset(tmp_path, "val")
    cloud = read_points(first.scan)
    assert (first.id, first.names, second.names) == ("a", ("chair", "garbagebin"), ())
    np.testing.assert_array_equal(first.boxes[:, :6], BOXES)
    assert (cloud.xyz[0].tolist(), cloud.colour[0].tolist(), cloud.instances.tolist()) == (
        [1, 2, 0.5],
        [1, 0, 0],
        [4, -1],
    )


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "sunrgbd_infos_train.pkl").write_bytes(pickle.dumps([Touch()]))
    with pytest.raises(InputError, match="it would run pathlib"):
        read_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_its_own_sample_is_read(real_data):
    (scene,) = read_dataset(real_data / "formats/mmdet3d-sunrgbd")
    assert (scene.names, len(read_points(scene.scan))) == (("bed", "night_stand", "dresser"), 100)
    assert scene.boxes[0] == pytest.approx([1.047307, 4.168696, -0.246859, 2.30207, 1.887584, 1.969614, -1.695649])
