import numpy as np
import pytest
import torch

from davnet import InputError, ops
from davnet.data import read_dataset, read_points

ROW = [1, 2, 3, 0.5, 1, 1.5, 0.25, 3]


def write_frame(root, rows, folder="v1_train"):
    folder = root / f"sunrgbd_pc_bbox_votes_50k_{folder}"
    folder.mkdir()
    np.savez(folder / "000001_pc.npz", pc=np.ones((4, 6)))
    np.save(folder / "000001_bbox.npy", rows)
    return folder


def test_half_sizes_and_clockwise_headings_are_converted(tmp_path):
    folder = write_frame(tmp_path, [ROW])
    (folder / "._000001_bbox.npy").write_bytes(b"left by macOS")
    (scene,) = read_dataset(tmp_path)
    assert (scene.id, scene.names, scene.boxes.tolist()) == ("000001", ("chair",), [[1, 2, 3, 1, 2, 3, -0.25]])
    assert read_points(scene.scan).colour.shape == (4, 3)


def test_the_published_labels_are_used_unless_the_others_are_named(tmp_path):
    write_frame(tmp_path, [ROW])
    newer = write_frame(tmp_path, [], "v2_train")
    assert read_dataset(tmp_path)[0].names == ("chair",)
    assert read_dataset(newer)[0].names == ()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROW, [*ROW[:7], 10]], "row 2: 10 is not a class"),
        ([ROW, [0] * 8], "row 2: .*above zero"),
        (np.ones((8, 7)), "expected 8 columns"),
    ],
)
def test_bad_boxes_name_file_and_cause(tmp_path, rows, message):
    write_frame(tmp_path, rows)
    with pytest.raises(InputError, match=rf"000001_bbox\.npy.*{message}"):
        read_dataset(tmp_path)


def test_real_boxes_hold_the_points_that_votenet_gave_votes(real_data):
    root = real_data / "sunrgbd-mini"
    scenes = {scene.id: scene for scene in read_dataset(root, "val")}
    assert len(scenes) == len(read_dataset(root, "train")) == 10
    scene = scenes["000003"]
    xyz = read_points(scene.scan).xyz
    votes = np.load(root / "sunrgbd_pc_bbox_votes_50k_v1_val" / "000003_votes.npz")["point_votes"]
    inside = ops.points_in_boxes(torch.from_numpy(xyz), torch.from_numpy(scene.boxes)).numpy()
    voting = votes[:, 0] > 0
    assert voting.sum() > 1000
    np.testing.assert_array_equal(inside.any(axis=1), voting)
    np.testing.assert_allclose((xyz + votes[:, 1:4])[voting], scene.boxes[inside[voting].argmax(axis=1), :3], atol=1e-5)
