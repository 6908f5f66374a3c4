"""Slips in labels that were typed by hand or exported badly, and scans with stray points."""

import io
import math
import os
import warnings

import numpy as np
import pytest
from rich.console import Console

import davnet
from davnet import Detections, Scene
from davnet.data import read_dataset, simulate_rooms, write_detections, write_folder
from davnet.data.checks import label_faults
from davnet.data.labels import read_label_file
from davnet.data.origin import FileScene

CHAIR = "0 0 0.45 0.44 0.5 0.9 0.3"


def row_of(name="chair", count=20, size=(0.44, 0.5, 0.9), yaw=0.3, id="row"):
    return Scene([], [(2 * i, 0, 0, *size, yaw) for i in range(count)], [name] * count, id)


def from_file(folder, text):
    (folder / "a.txt").write_text(text)
    return FileScene([], read_label_file(folder / "a.txt"), "a")


def changed(scenes, change):
    return [Scene(scene.scan, change(scene.boxes), scene.names, scene.id) for scene in scenes]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("obejct", "object"),
        ("chairs", "chair"),
        ("cra", "Car"),
        ("b0ttle", "bottle"),
        ("night_stand", "night stand"),
        ("pedestrain", "pedestrian"),
        ("refridgerater", "refrigerator"),
    ],
)
@pytest.mark.parametrize("side", ["train", "val"])
def test_a_misspelt_class_is_named_with_file_row_and_spelling(tmp_path, typed, meant, side):
    scene = from_file(tmp_path, f"# boxes\n\n{CHAIR} {typed}\n")
    usual = [row_of(meant, size=(0.44, 0.5, 0.7))]
    (fault,) = label_faults([*usual, scene], []) if side == "train" else label_faults(usual, [scene])
    assert fault.startswith(
        f"{tmp_path / 'a.txt'}, row 3: the class '{typed}' is most likely a misspelling of '{meant}'"
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("common", "rare"),
    [
        (row_of("table"), row_of("cable", 1, (1, 0.1, 0.05))),
        (row_of("box1"), row_of("box2", 1)),
        (row_of("bin a"), row_of("bin b", 1)),
        (row_of("bottle"), row_of("kettle", 1)),
        (row_of("crate"), row_of("grate", 15)),
        (row_of("乗用車"), row_of("商用車", 1)),
        (row_of("chair"), row_of("office chair", 1)),
        (row_of("cone", size=(0.3, 0.3, 0.7)), row_of("car", 1, (4, 1.8, 1.5))),
    ],
)
def test_a_class_that_is_only_rare_or_alike_passes(common, rare):
    assert label_faults([common, rare], [common]) == []


def test_a_class_that_is_only_in_val_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"a\.txt, row 1: the class 'stool' is only in val"):
        assert label_faults([row_of()], [from_file(tmp_path, f"{CHAIR} stool")]) == []


def test_a_word_for_the_yaw_in_a_file_of_one_row_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"a\.txt, row 1: the class 'north chair' may be a misspelling of 'chair'"):
        label_faults([row_of(), from_file(tmp_path, "0 0 0.45 0.44 0.5 0.9 north chair")], [])


@pytest.mark.parametrize(
    ("size", "stops"), [("44 0.5 0.9", True), ("0.44 0.5 90", True), ("4.4 0.5 0.9", False), ("0.44 0.5 0.09", False)]
)
def test_a_slipped_decimal_point_is_named(tmp_path, size, stops):
    scene = from_file(tmp_path, f"{CHAIR} chair\n3 0 0 {size} 0 chair")
    with warnings.catch_warnings(record=True, action="always") as caught:
        faults = label_faults([row_of()], [scene])
    (message,) = [*faults, *(str(each.message) for each in caught)]
    assert f"a.txt, row 2: this 'chair' is {size.replace(' ', ' by ')} m" in message
    assert bool(faults) == stops


def test_a_huge_box_of_a_class_of_its_own_is_named():
    with pytest.warns(UserWarning, match="box 1 of odd: this 'stool' is 44 by"):
        label_faults([row_of(), row_of("stool", 1, (44, 0.5, 0.5), id="odd")], [])


def test_duplicates_among_scenes_in_memory_are_named(rooms):
    twice = Scene(rooms[0].scan, rooms[0].boxes[[0, 0]], [rooms[0].names[0]] * 2, "twice")
    assert "1 boxes duplicate an earlier one, and count once: box 2 of twice" in davnet.check([twice]).notes


def test_vehicles_that_stand_on_end_need_no_scan_to_be_noticed():
    (fault,) = label_faults([row_of("Truck", 2, (3.2, 2.5, 16))], [])
    assert "16.0 m tall and 3.2 m long, so length and height are swapped" in fault


@pytest.fixture(scope="module", params=["simulated", "tabletop", "astyx-lidar"])
def scenes(request):
    if request.param == "simulated":
        return simulate_rooms(16, seed=5)
    found = read_dataset(request.getfixturevalue("real_data") / request.param)
    return found[:: 1 + len(found) // 80]


def test_lost_yaws_are_a_fault(scenes):
    faults = davnet.check(changed(scenes, lambda boxes: boxes[:, :6])).faults
    assert any("yaws seem to have been lost" in fault for fault in faults)


def test_axis_aligned_boxes_around_turned_objects_pass(scenes):
    def hulls(boxes):
        cos, sin = np.abs([np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])])
        return np.hstack([boxes[:, :3], cos * boxes[:, 3:5] + sin * boxes[:, [4, 3]], boxes[:, 5:6]])

    findings = davnet.check(changed(scenes, hulls))
    assert [each for each in findings.faults + findings.notes if "yaw" in each] == []


@pytest.mark.parametrize(("lift", "advice"), [(0, "our rows give length first"), (0.5, "KITTI's rows give height")])
def test_length_and_height_swapped_is_named_for_any_class(lift, advice):
    def swapped(boxes):
        return boxes[:, [0, 1, 2, 5, 4, 3, 6]] + lift * (boxes[:, 3:4] - boxes[:, 5:6]) * np.eye(7)[2]

    (fault,) = davnet.check(changed(simulate_rooms(12, seed=5), swapped)).faults
    assert advice in fault


def test_a_folders_slips_are_all_named(rooms, tmp_path):
    write_folder(tmp_path, {"train": rooms[:7], "val": [rooms[7], rooms[2]]})
    write_detections(tmp_path / "labels/train000000.txt", Detections.from_rows(np.ones((1, 7)), ["a"], np.ones(1)))
    twice, odd = tmp_path / "labels/train000001.txt", tmp_path / "labels/val000000.txt"
    twice.write_text(twice.read_text() * 2)
    odd.write_text(f"{odd.read_text()}{CHAIR} piano\n")
    findings = davnet.check(tmp_path)
    assert findings.splits == {"train": 6, "val": 2}
    expected = {"train000000": "corrected", "train000001": "duplicate", "val000000": "only in val", "val000001": "both"}
    for scan, words in expected.items():
        assert any(scan in note and words in note for note in findings.notes), words


def with_points(scene, points, id):
    return Scene(np.vstack([scene.scan.xyz, points]), scene.boxes, scene.names, id)


def test_scans_with_stray_points_are_named_and_are_no_fault(rooms):
    strays = [with_points(rooms[i], [[i, 0, z]] * 3, f"stray{i}") for i, z in enumerate((-9999, 300))]
    findings = davnet.check([*strays, *rooms[2:]])
    assert findings.faults == []
    (note,) = findings.notes
    assert note.startswith("2 scans have stray points")
    assert note.endswith("stray0 (3), stray1 (3)")


@pytest.mark.parametrize("row", [[0, 0, 0], [math.nan] * 3])
def test_dropped_rows_are_counted_in_one_note(rooms, row):
    (note,) = davnet.check([with_points(each, [row] * 900, f"room{i}") for i, each in enumerate(rooms[:3])]).notes
    assert note.startswith("3 scans have rows with no return, or that are not finite, 2,700 in all")


def test_a_latin_1_file_name_can_be_printed(rooms):
    name = os.fsdecode(b"t\xfcr")
    findings = davnet.check([with_points(rooms[0], [[0, 0, 300]], name), Scene(f"{name}.npy")])
    output = io.BytesIO()
    console = Console(file=io.TextIOWrapper(output, "utf-8"), width=300)
    console.print(findings)
    assert "tür (1)".encode() in output.getvalue()
    assert rb"t\xfcr.npy: no such file" in output.getvalue()


@pytest.mark.parametrize("name", ["tabletop", "nyu-rooms", "kitti-mini", "astyx-lidar", "astyx-radar"])
def test_real_sets_have_no_fault(real_data, name):
    findings = davnet.check(real_data / name)
    assert findings.faults == []
    assert [note for note in findings.notes if "boxes are empty" not in note] == []


def test_a_yaw_in_degrees_among_radians_is_named(tmp_path):
    typed = from_file(tmp_path, f"{CHAIR} chair\n3 0 0.45 0.44 0.5 0.9 90 chair\n")
    with pytest.warns(UserWarning, match=r"^\S+a\.txt, row 2: the yaw is 90; yaws are in radians"):
        assert not label_faults([row_of(yaw=-7.8), typed], [])
