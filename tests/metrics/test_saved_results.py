import os
from dataclasses import replace

import numpy as np
import pytest

from davnet import Detections, InputError, ScanFormat, Scene
from davnet.data import read_detections
from davnet.data.formatted import converted
from davnet.data.geometry import rotation
from davnet.metrics.saved_results import list_scenes, read_results, save_results, saved_scenes, score_results
from davnet.structures.scan_format import STANDARD

FOUND = Detections.from_rows(np.ones((1, 7)), ["chair"], np.array([0.5]))


def scenes(*ids):
    return [Scene([], FOUND.boxes, FOUND.names, each) for each in ids]


@pytest.mark.parametrize("name", ["b.txt", "b.json"])
def test_no_file_is_replaced_or_shadowed(tmp_path, name):
    (tmp_path / name).write_text("")
    with pytest.raises(InputError, match=f"{name} exists"):
        save_results(tmp_path, scenes("a", "b"), [FOUND] * 2)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "")]


def test_scenes_of_one_id_are_refused(tmp_path):
    with pytest.raises(InputError, match="several scenes have the id 'a'"):
        save_results(tmp_path, scenes("a", "a"), [FOUND] * 2)


def test_a_latin_1_name_survives(tmp_path):
    saved = scenes(os.fsdecode(b"t\xfcr"))
    save_results(tmp_path, saved, [FOUND])
    list_scenes(tmp_path, saved)
    assert score_results(tmp_path, saved_scenes(tmp_path, [*scenes("other"), *saved])).mean_ap(0.5) == 100


def test_boxes_that_lean_are_saved_as_json(tmp_path):
    leaning, (scene,) = replace(FOUND, tilt=rotation([0.3, 0, 0], "xyz")), scenes("a")
    save_results(tmp_path, [scene], [leaning])
    assert read_results(tmp_path / "a.json", scene, STANDARD).rotations == pytest.approx(leaning.rotations)
    assert score_results(tmp_path, [scene]).mean_ap(0.5) == 100


def test_results_are_in_the_unit_of_their_own_scan(tmp_path):
    scene = converted(Scene(np.ones((1, 3)), 1000 * FOUND.boxes[:, :6], FOUND.names, "a"), ScanFormat(unit="mm"))
    save_results(tmp_path, [scene], [FOUND])
    assert read_detections(tmp_path / "a.txt").boxes.tolist() == [[1000] * 6 + [1]]
    assert score_results(tmp_path, [scene]).mean_ap(0.5) == 100
