import math
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from davnet import Detections, InputError, ops
from davnet.data import read_dataset, read_points
from davnet.data.layouts.kitti import KittiObjects
from davnet.data.layouts.kitti.coverage import camera_of
from davnet.metrics import score
from davnet.metrics.saved_results import save_results, score_results
from tests.data.layouts.kitti.frames import CAR, SEEN, write_frames


def frame(root):
    return read_dataset(root, "val")[0]


def test_labels_become_our_boxes_and_the_scan_is_cut_to_the_image(tmp_path):
    scene = frame(write_frames(tmp_path))
    assert scene.names == ("Car",)
    assert scene.boxes[0] == pytest.approx([10.25, -2, -0.95, 4, 1.6, 1.5, 1.2 - math.pi / 2])
    cloud = read_points(scene.scan)
    assert np.column_stack([cloud.xyz, cloud.intensity]).tolist() == SEEN


def test_a_scan_read_alone_is_cut_too_if_its_calibration_is_there(tmp_path):
    scan = write_frames(tmp_path) / "training/velodyne/000000.bin"
    assert len(read_points(scan)) == 1
    (tmp_path / "training/calib/000000.txt").unlink()
    assert len(read_points(scan)) == 4


def test_the_test_split_is_never_read_from_the_training_frames(tmp_path):
    write_frames(tmp_path, split="test", count=3)
    with pytest.raises(InputError, match="testing: no such folder"):
        read_dataset(tmp_path, "test")
    write_frames(tmp_path, labels=None, part="testing", split="test", count=2)
    shutil.rmtree(tmp_path / "ImageSets")
    assert [len(read_dataset(tmp_path, split)) for split in ("train", "test")] == [3, 2]


def test_detections_outside_the_image_are_no_results(tmp_path):
    boxes = np.array([(x, y, -1, 4, 2, 1.5, 0) for x, y in ((10, 30), (10, 0), (-10, 0))], dtype=float)
    results = frame(write_frames(tmp_path)).camera.results(Detections.from_rows(boxes, "abc", np.ones(3)))
    assert results.names.tolist() == ["b"]


def test_an_image_gives_the_size_of_the_view(tmp_path):
    (write_frames(tmp_path) / "training/image_2").mkdir()
    Image.new("L", (700, 375)).save(tmp_path / "training/image_2/000000.png")
    assert len(read_points(frame(tmp_path).scan)) == 0


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\r\n{CAR}  \r\n\r\n",
        CAR.replace(" ", "\t"),
        "type,truncated,occluded,alpha,x1,y1,x2,y2,h,w,l,x,y,z,ry\n" + CAR.replace(" ", ","),
        f"Frame 0\n{CAR} 1.0",
    ],
)
def test_a_resaved_label_file_gives_the_same(tmp_path, text):
    clean, resaved = frame(write_frames(tmp_path / "a")), frame(write_frames(tmp_path / "b", text))
    assert (resaved.names, resaved.boxes.tolist()) == (clean.names, clean.boxes.tolist())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (CAR[:-6], "14 fields"),
        (CAR.replace("4.00", "0"), "above zero"),
        (CAR.replace("4.00", "nan"), "not finite"),
        (CAR.replace("4.00", "four"), "four"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"000000\.txt, row 2: .*{cause}"):
        frame(write_frames(tmp_path, f"{CAR}\n{row}"))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("calib/000000.txt", None, "no such file"),
        ("calib/000000.txt", b"P2: 1 2 3", "row 1"),
        ("calib/000000.txt", b"", "no row for P2"),
        ("label_2/000000.txt", None, "no such file"),
        ("velodyne/000000.bin", None, "no such file"),
        ("velodyne/000000.bin", bytes(20), "middle of a point"),
    ],
)
def test_a_missing_or_broken_file_is_named(tmp_path, file, content, cause):
    path = write_frames(tmp_path) / "training" / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=f"{file}.*{cause}"):
        read_points(frame(tmp_path).scan)


def test_real_cars_hold_their_points(real_data):
    counts = []
    for scene in read_dataset(real_data / "kitti-mini", "val"):
        xyz, boxes = torch.tensor(read_points(scene.scan).xyz), torch.tensor(scene.boxes)
        counts.append([ops.points_in_boxes(xyz, boxes * torch.tensor([1] * 6 + [sign])).sum() for sign in (1, -1)])
    right, mirrored = np.sum(counts, axis=0)
    assert right > max(mirrored, 30 * 1000)


def test_a_real_full_sweep_is_cut_to_the_size_of_the_others(real_data):
    sizes = {scene.id: len(read_points(scene.scan)) for scene in read_dataset(real_data / "kitti-mini")[:8]}
    assert sizes["000623"] == pytest.approx(np.median(list(sizes.values())), rel=0.1)


def test_real_labels_written_as_results_give_kittis_own_columns(real_data, tmp_path):
    for scene in read_dataset(real_data / "kitti-mini", "val"):
        found = Detections.from_rows(scene.boxes, scene.names, np.ones(len(scene.names)))
        scene.camera.results(found).write(tmp_path / "result.txt")
        written, real = KittiObjects.from_file(tmp_path / "result.txt", scored=True), ~scene.objects.named("DontCare")
        whole = scene.objects.truncation[real] == 0
        assert written.camera_boxes == pytest.approx(scene.objects.camera_boxes[real], abs=1e-3)
        assert np.sin((written.alpha - scene.objects.alpha[real]) / 2) == pytest.approx(0, abs=0.01)
        assert written.image_boxes[whole] == pytest.approx(scene.objects.image_boxes[real][whole], abs=3)


BEHIND = "Car 0 0 0 0 0 50 50 1.50 1.60 4.00 0 0.7 -10.25 -1.57"


@pytest.mark.parametrize("other", [BEHIND, "Car 0 0 0 0 0 50 50 1.5 1.6 4 -19 0.7 4.75 0"])
def test_a_set_that_is_labelled_all_round_is_not_cut_to_the_image(tmp_path, other):
    write_frames(tmp_path, None, "testing", "test")
    scene = frame(write_frames(tmp_path, f"{CAR}\n{other}"))
    assert len(read_points(scene.scan)) == len(read_points(read_dataset(tmp_path, "test")[0].scan)) == 4
    assert camera_of(scene.files["velodyne"]).all_round
    found = Detections.from_rows(scene.boxes, scene.names, np.array([0.9, 0.8]))
    save_results(tmp_path / "found", [scene], [found])
    assert score([scene], [found]).headline() == {"mAP@0.25": 100, "mAP@0.5": 100}
    assert score_results(tmp_path / "found", [scene]).headline() == {"mAP@0.25": 100, "mAP@0.5": 100}


def test_one_box_outside_the_image_is_only_a_slip(tmp_path):
    (write_frames(tmp_path, count=10) / "training/label_2/000003.txt").write_text(BEHIND)
    assert len(read_points(frame(tmp_path).scan)) == 1


@pytest.mark.parametrize("rest", ["0 0 0 0 0 0 0", "-1 -1 -1 -1000 -1000 -1000 -10"])
def test_an_object_that_is_labelled_in_the_image_alone_is_a_dont_care_region(tmp_path, rest):
    with pytest.warns(UserWarning, match=r"000000\.txt, row 1: labelled in the image alone"):
        scene = frame(write_frames(tmp_path, f"Car 0 0 0 100 150 200 200 {rest}\n{CAR}"))
    assert (scene.names, scene.objects.names.tolist()) == (("Car",), ["DontCare", "Car"])


def test_a_spreadsheets_error_is_no_comment(tmp_path):
    with pytest.raises(InputError, match=r"000000\.txt, row 1: #REF! is a spreadsheet's error"):
        frame(write_frames(tmp_path, CAR.replace("Car", "#REF!")))


def test_results_among_the_labels_are_named_and_left_out(tmp_path):
    scene = frame(write_frames(tmp_path, count=2))
    found = Detections.from_rows(scene.boxes, scene.names, np.array([0.9]))
    scene.camera.results(found).write(tmp_path / "training/label_2/000001.txt")
    with pytest.warns(UserWarning, match=r"corrected: .*000001\.txt"):
        assert [each.id for each in read_dataset(tmp_path, "val")] == ["000000"]


def test_a_row_that_is_there_twice_counts_once(tmp_path):
    with pytest.warns(UserWarning, match="duplicate an earlier one"):
        scenes = read_dataset(write_frames(tmp_path, f"{CAR}\n{CAR}", count=41), "val")
    found = Detections.from_rows(scenes[0].boxes, ["Car"], np.ones(1))
    assert score(scenes, [found] * 41).ap["3d_R40"]["Car"] == [100] * 3
