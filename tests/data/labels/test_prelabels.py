import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from davnet import Detections, InputError
from davnet.data import read_detections, read_labels, write_detections, write_labels
from davnet.data.labels import is_uncorrected, labelcloud

BOXES = np.array([[1.5, -2, 0.25, 0.5, 0.75, 1, 0.5], [0, 3, 1, 2, 1, 0.5, -1.25]])
FOUND = Detections.from_rows(BOXES, ["chair", "night stand"], np.array([1, 0.41234567]))


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv", "a.json"])
@pytest.mark.parametrize("folder", ["labels", "found"])
def test_detections_are_uncorrected_and_labels_are_not(tmp_path, name, folder):
    path = tmp_path / folder / name
    write_labels(path, BOXES, FOUND.names)
    assert not is_uncorrected(path)
    write_detections(path, FOUND)
    assert is_uncorrected(path)
    assert read_detections(path).boxes.tolist() == BOXES.tolist()
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert is_uncorrected(path)


def test_finding_nothing_is_no_label_either(tmp_path):
    write_detections(tmp_path / "labels/a.txt", FOUND.above(2))
    write_labels(tmp_path / "labels/b.txt", BOXES[:0], [])
    assert [is_uncorrected(tmp_path / "labels" / name) for name in ("a.txt", "b.txt")] == [True, False]


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (lambda text: text.replace("chair", "stool"), ["stool", "night stand"]),
        (lambda text: "".join(text.splitlines(keepends=True)[:-1]), ["chair"]),
        (lambda text: text.replace("2.000000 1.0", "2.2 1.0"), FOUND.names),
        (lambda text: text + "7 7 1 1 1 1 0 lamp\n", [*FOUND.names, "lamp"]),
    ],
)
def test_changed_rows_are_labels_whatever_scores_are_left(tmp_path, change, names):
    path = tmp_path / "labels/a.txt"
    write_detections(path, FOUND)
    path.write_text(change(path.read_text()))
    assert not is_uncorrected(path)
    assert read_labels(path)[1] == names
    with pytest.raises(InputError, match="now labels"):
        read_detections(path)


def test_rows_that_were_copied_in_are_corrected_by_retyping_one(tmp_path):
    write_detections(tmp_path / "found.txt", FOUND)
    path = shutil.copy(tmp_path / "found.txt", tmp_path / "a.txt")
    path.write_text(path.read_text().replace("1.500000", "1.6"))
    path.write_text(path.read_text().replace("chair 1", "chair 0.9"))
    assert not is_uncorrected(path)
    assert read_labels(path)[0][:, 0].tolist() == [1.6, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2 3 4 5 6 0 chair 0.9\n1 5 3 4 5 6 0 night stand 1", True),
        ("x,y,z,dx,dy,dz,yaw,name,score\n1,2,3,4,5,6,0,chair,0.9", True),
        ("Car -1 -1 0 1 1 9 9 1.5 1.6 3.9 0 1.7 20 0 0.8", True),
        ("Car 0 0 0 1 1 9 9 1.5 1.6 3.9 0 1.7 20 0 1.0", False),
        ('1 2 3 4 5 6 0 "pipe 0.5"', False),
        ("1 2 3 4 5 6 0 shelf 1", False),
        ("1 2 3 4 5 6 1e-3 0.5", False),
        ("1 2 3 4 5 6 0 chair # sure to 0.9", False),
        ("1 2 3 4 5 6 0 chair 0.9\n1 5 3 4 5 6 0 chair", False),
    ],
)
def test_another_programs_results_are_known_by_their_scores(tmp_path, text, expected):
    (tmp_path / "a.txt").write_text(text)
    assert is_uncorrected(tmp_path / "a.txt") == expected


@pytest.mark.parametrize("found", [FOUND, FOUND.above(2)])
def test_labelcloud_output_is_uncorrected_until_labelcloud_saves_it(tmp_path, found):
    path = tmp_path / "a.json"
    labelcloud.write(path, found.boxes, found.names, scan=Path("points/a.ply"))
    assert is_uncorrected(path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps({key: content[key] for key in ("folder", "filename", "path", "objects")}))
    assert not is_uncorrected(path)


@pytest.mark.parametrize("write", [lambda path: labelcloud.write(path, BOXES, FOUND.names, scan=Path("a.ply")), None])
def test_json_that_was_edited_as_text_is_corrected(tmp_path, write):
    path = tmp_path / "labels/a.json"
    write(path) if write else write_detections(path, replace(FOUND, uncertainty=np.ones((2, 7))))
    path.write_text(path.read_text().replace("chair", "stool"))
    assert not is_uncorrected(path)
    boxes, names = read_labels(path)
    assert (boxes, names) == (pytest.approx(BOXES), ["stool", "night stand"])
