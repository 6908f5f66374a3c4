import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from davnet import Detections, InputError, ScanFormat
from davnet.data import read_detections, read_labels, write_detections, write_labels
from davnet.data.geometry import rotation
from davnet.data.labels import labelcloud

BOXES = np.array([[1.5, -2, 0.25, 0.5, 0.75, 1, np.pi / 2], [0, 3, 1, 2, 1, 0.5, -2.25]])
FOUND = Detections.from_rows(BOXES, ["a,b", "night stand"], np.array([0.75, 0.5]))
LEANING = replace(FOUND, tilt=rotation([0.3, -0.2, 0], "xyz"))


@pytest.mark.parametrize("name", ["a.geojson", "a.ply", "a.npy", "a.xlsx"])
def test_a_suffix_of_another_format_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"end the name in \.txt, \.csv, \.tsv, \.json"):
        write_detections(tmp_path / name, FOUND)
    with pytest.raises(InputError, match="cannot be written as"):
        write_labels(tmp_path / name, BOXES, FOUND.names)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.TSV", "\t")])
def test_a_table_gets_its_separator(tmp_path, name, separator):
    write_detections(tmp_path / name, FOUND)
    rows = csv.reader((tmp_path / name).read_text().splitlines(), delimiter=separator)
    assert [row[7:] for row in rows] == [["a,b", "0.75"], ["night stand", "0.5"]]
    assert read_detections(tmp_path / name).names == FOUND.names
    write_labels(tmp_path / name, BOXES, FOUND.names)
    assert read_labels(tmp_path / name)[1] == FOUND.names


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_labels("~/a.txt", BOXES, FOUND.names)
    write_detections("~/b.json", FOUND)
    assert read_labels("~/a.txt")[1] == read_detections("~/b.json").names == FOUND.names
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize("up", ["z", "y", "-x"])
@pytest.mark.parametrize("found", [FOUND, LEANING])
def test_json_keeps_each_boxs_rotation(tmp_path, found, up):
    found = ScanFormat(up=up).their_detections(found)
    write_detections(tmp_path / "a.json", found)
    assert read_detections(tmp_path / "a.json").rotations == pytest.approx(found.rotations)
    written = [each.get("rotation") for each in json.loads((tmp_path / "a.json").read_text())["detections"]]
    assert written == ([None] * 2 if found.tilt is None else found.rotations.tolist())


@pytest.mark.parametrize("up", ["z", "y", "-x"])
@pytest.mark.parametrize("tilt", [LEANING.tilt, np.eye(3)])
def test_labelcloud_gets_the_tilt_as_three_angles(tmp_path, up, tilt):
    found = ScanFormat(up=up).their_detections(replace(FOUND, tilt=tilt))
    labelcloud.write(tmp_path / "a.json", found.boxes, found.names, up, tilt=found.tilt)
    objects = json.loads((tmp_path / "a.json").read_text())["objects"]
    written = [rotation(np.radians([each["rotations"][axis] for axis in "xyz"]), "zyx") for each in objects]
    assert np.array(written) == pytest.approx(found.rotations)


def test_rows_say_that_they_lose_the_tilt(tmp_path):
    with pytest.warns(UserWarning, match=r"a\.txt: .*rows cannot hold; write JSON"):
        write_detections(tmp_path / "a.txt", LEANING)
