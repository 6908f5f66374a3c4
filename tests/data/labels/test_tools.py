"""The labels of labelCloud and SUSTechPOINTS."""

import json
import math
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import davnet
from davnet import Detections, InputError, ScanFormat
from davnet.data import read_dataset, read_detections, read_labels, write_detections, write_labels
from tests.data.layouts.kitti.frames import CAR, write_frames

STANDING = [3, -2, 1, 1.5, 0.5, 2, -2.5]


def xyz(values):
    return dict(zip("xyz", values, strict=True))


def labelcloud(folder, rotations, declared="centroid_abs", name="a"):
    box = {"centroid": xyz(STANDING[:3]), "dimensions": {"length": 1.5, "width": 0.5, "height": 2}}
    if declared:
        (folder / "_classes.json").write_text(json.dumps({"format": declared}))
    (folder / f"{name}.json").write_text(json.dumps({"objects": [box | {"name": "door", "rotations": xyz(rotations)}]}))
    return folder / f"{name}.json"


@pytest.mark.parametrize("name", ["a.txt", "a.json"])
@pytest.mark.parametrize("scan_format", [ScanFormat(), ScanFormat(unit="mm", up="y"), ScanFormat(unit="ft", up="-x")])
def test_a_standing_box_does_not_drift_in_ten_round_trips(tmp_path, name, scan_format):
    boxes, names = np.array([STANDING]), ["Tür <b>"]
    for _ in range(10):
        write_labels(tmp_path / name, boxes, names, scan_format)
        boxes, names = read_labels(tmp_path / name, scan_format)
    np.testing.assert_allclose(boxes, [STANDING], atol=1e-6)
    assert names == ["Tür <b>"]


@pytest.mark.parametrize("name", ["a.txt", "a.json"])
def test_nor_does_a_detection(tmp_path, name):
    found = Detections.from_rows(np.array([STANDING], float), ["door"], np.array([0.5]))
    for _ in range(10):
        write_detections(tmp_path / name, found)
        found = read_detections(tmp_path / name)
    assert (found.boxes.tolist(), found.names, found.scores.tolist()) == ([STANDING], ["door"], [0.5])


@pytest.mark.parametrize(
    ("turn", "declared"),
    [(360 - math.degrees(2.5), "centroid_abs"), (-2.5, "centroid_rel"), (360 - math.degrees(2.5), None), (-2.5, None)],
)
def test_labelcloud_turns_in_degrees_or_radians(tmp_path, turn, declared):
    np.testing.assert_allclose(read_labels(labelcloud(tmp_path, [0, 0, turn], declared))[0], [STANDING])


def test_a_turn_that_could_be_either_is_settled_by_the_other_files_or_refused(tmp_path):
    path = labelcloud(tmp_path, [0, 0, 2], None)
    with pytest.raises(InputError, match="degrees or radians"):
        read_labels(path)
    labelcloud(tmp_path, [0, 0, 90], None, "b")
    assert read_labels(path)[0][0, 6] == pytest.approx(math.radians(2))


def test_labelclouds_vertices_give_the_box(tmp_path):
    signs = np.array([(x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (-1, 1), (1, 1), (1, -1))])
    vertices = Rotation.from_euler("z", -2.5).apply(signs * STANDING[3:6] / 2) + STANDING[:3]
    (tmp_path / "a.json").write_text(
        json.dumps({"objects": [{"name": "door", "vertices": vertices.tolist()}]}), "utf-8-sig"
    )
    np.testing.assert_allclose(read_labels(tmp_path / "a.json")[0], [STANDING])


def test_kittis_rows_in_a_plain_folder_need_their_calibration_or_labelclouds_word(tmp_path):
    frames = write_frames(tmp_path) / "training"
    np.testing.assert_array_equal(read_labels(frames / "label_2/000000.txt")[0], read_dataset(frames, "val")[0].boxes)
    shutil.rmtree(frames / "calib")
    (path := frames / "label_2/a.txt").write_text(CAR)
    with pytest.raises(InputError, match=r"need .*calib"):
        read_labels(path)
    path.write_text("door 0 0 0 0 0 0 0 2 0.5 1.5 3 -2 1 -2.5")
    (frames / "label_2/_classes.json").write_text('{"format": "kitti_untransformed"}')
    assert read_labels(path)[0].tolist() == [STANDING]


def test_a_slight_tilt_is_reported_and_a_box_on_its_side_is_an_error(tmp_path):
    def sustech(angles):
        pose = {"position": xyz(STANDING[:3]), "scale": xyz(STANDING[3:6]), "rotation": xyz(angles)}
        (tmp_path / "a.json").write_text(json.dumps([{"psr": pose, "obj_type": "door"}]))
        return read_labels(tmp_path / "a.json")[0]

    with pytest.warns(UserWarning, match=r"a\.json: 1 boxes have a tilt of up to 2\.9°"):
        np.testing.assert_allclose(sustech([0.05, 0, -2.5]), [STANDING], atol=1e-3)
    with pytest.raises(InputError, match=r"a\.json, object 1: the box leans 90°"):
        sustech([math.pi / 2, 0, 1])


def test_a_turn_about_y_is_a_heading_once_y_is_up(tmp_path):
    path = labelcloud(tmp_path, [0, 40, 0])
    with pytest.raises(InputError, match="--up"):
        read_labels(path)
    np.testing.assert_allclose(read_labels(path, ScanFormat(up="y"))[0], [[3, -1, -2, 1.5, 2, 0.5, math.radians(40)]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"objects": [{"name": "a"}]}', "object 1: 'rotations' is missing"),
        ('[{"obj_type": "a", "psr": 1}]', "object 1"),
        ('{"objects": [{"name": "a", "vertices": [[0, 0, 0]]}]}', "object 1"),
        ('{"objects": [', "as JSON"),
        ('{"boxes": []}', "labelCloud or SUSTechPOINTS"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=rf"a\.json.*{cause}"):
        read_labels(tmp_path / "a.json")


def test_writing_follows_a_folders_format_and_adds_to_its_classes(tmp_path):
    settings = {"format": "centroid_rel", "classes": [{"name": "cart", "id": 4, "color": "#000000"}]}
    (tmp_path / "_classes.json").write_text(json.dumps(settings))
    write_labels(tmp_path / "a.json", np.array([STANDING]), ["door"])
    assert json.loads((tmp_path / "a.json").read_text())["objects"][0]["rotations"] == xyz([0, 0, -2.5])
    classes = json.loads((tmp_path / "_classes.json").read_text())["classes"]
    assert [(each["name"], each["id"]) for each in classes] == [("cart", 4), ("door", 5)]


@pytest.mark.parametrize(("name", "boxes"), [("labelcloud", 1), ("sustechpoints", 19), ("sunrgbd-trainval", 3)])
def test_the_tools_own_samples_fit_their_points(real_data, name, boxes):
    findings = davnet.check(real_data / "formats" / name)
    assert sum(facts.boxes for facts in findings.classes.values()) == boxes
    assert findings.faults == []
    assert not any(facts.empty for facts in findings.classes.values())
    assert ["tilt of up to 4.4°" in note for note in findings.notes] == [True] * (name == "sustechpoints")
