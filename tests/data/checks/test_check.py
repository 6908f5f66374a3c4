import math
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import davnet
from davnet import InputError, ScanFormat, Scene
from davnet.data import read_dataset, simulate_rooms, write_folder
from tests.training.runs import train

MISTAKES = {
    "half sizes": lambda boxes: boxes * [1, 1, 1, 0.5, 0.5, 0.5, 1],
    "bottom centre": lambda boxes: boxes - boxes[:, 5:6] * [0, 0, 0.5, 0, 0, 0, 0],
    "degrees": lambda boxes: boxes * [1, 1, 1, 1, 1, 1, 180 / math.pi],
    "negated": lambda boxes: boxes * [1, 1, 1, 1, 1, 1, -1],
    "swapped": lambda boxes: boxes[:, [0, 1, 2, 4, 3, 5, 6]],
    "labels seem to be in millimetres": lambda boxes: boxes * ([1000] * 6 + [1]),
    "another frame": lambda boxes: boxes + np.array([500, 0, 0, 0, 0, 0, 0]),
}


def mistaken(scenes, mistake):
    return [Scene(scene.scan, MISTAKES[mistake](scene.boxes), scene.names, scene.id) for scene in scenes]


@pytest.fixture(scope="module", params=["simulated", "tabletop", "kitti-mini"])
def scenes(request):
    if request.param == "simulated":
        return simulate_rooms(12, seed=5)
    return read_dataset(request.getfixturevalue("real_data") / request.param)[::3]


def test_right_labels_pass(scenes):
    findings = davnet.check(scenes)
    assert findings.faults == []
    assert all("boxes are empty" in note or "have no boxes" in note for note in findings.notes)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_usual_mistake_is_named(scenes, mistake):
    (fault,) = davnet.check(mistaken(scenes, mistake)).faults
    assert mistake in fault


@pytest.mark.parametrize("factor", [0.8, 0.9, 1.2])
def test_boxes_that_are_only_tight_or_loose_pass(scenes, factor):
    resized = [Scene(each.scan, each.boxes * [1, 1, 1, factor, factor, factor, 1], each.names) for each in scenes]
    assert davnet.check(resized).faults == []


def test_labels_of_other_scans_are_a_fault():
    rooms = simulate_rooms(20, seed=2)
    assert davnet.check([Scene(rooms[i - 1].scan, each.boxes, each.names) for i, each in enumerate(rooms)]).faults


def test_a_mistake_stops_training_unless_the_check_is_off(rooms, tmp_path):
    with pytest.raises(InputError, match=r"(?s)half sizes.*--no-check"):
        train(tmp_path, "auto", mistaken(rooms, "half sizes"), steps=1)
    assert train(tmp_path, "auto", mistaken(rooms, "half sizes"), steps=1, check=False)


@pytest.mark.parametrize(("fields", "advice"), [({"unit": "mm"}, "--unit mm"), ({"up": "-y"}, "--up -y")])
def test_scans_and_labels_in_another_frame_get_a_note_until_it_is_given(rooms, fields, advice):
    theirs = ScanFormat(**fields)
    data = [
        (theirs.their_boxes(np.pad(each.scan.xyz, ((0, 0), (0, 4))))[:, :3], theirs.their_boxes(each.boxes))
        for each in rooms
    ]
    assert any(note.endswith(advice) for note in davnet.check(data).notes)
    findings = davnet.check(data, theirs)
    assert findings.notes + findings.faults == []


def test_it_counts_by_class_and_lists_what_is_missing_or_broken(tmp_path):
    cube = [[0, 0, 0, 1, 1, 1]]
    good = Scene([[0, 0, 0]] * 3, [*cube, [9, 0, 0, 1, 2, 3]], ["[red]", "<script>"])
    write_folder(tmp_path, {"train": [good, good], "val": [Scene([[0, 0, 0]]), Scene([[0, 0, 0]])]})
    np.save(tmp_path / "points/new.npy", np.ones((1, 3)))
    Path(tmp_path / "points/val000001.npy").write_text("")
    findings, console = davnet.check(tmp_path), Console(record=True, width=300)
    assert findings.splits == {"train": 2, "val": 2}
    assert vars(findings.classes["[red]"]) == {"boxes": 2, "size": (1, 1, 1), "points": (3, 3), "empty": 0}
    console.print(findings)
    text = console.export_text()
    expected = "[red]", "2 boxes are empty: box 2 (<script>) of train000000", "no label file", "new.npy", "1 of 3 scans"
    assert all(part in text for part in expected)
    assert ["val000001.npy: cannot be read" in fault for fault in findings.faults] == [True]
