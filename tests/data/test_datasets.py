import numpy as np
import pytest

from davnet import InputError, Scene
from davnet.data import as_scenes

POINTS, BOXES = np.zeros((5, 3)), [[0, 0, 0, 1, 1, 1]]


def test_arrays_become_scenes_with_ids():
    items = [(POINTS, BOXES), (POINTS, BOXES, ["cup"]), Scene(POINTS), Scene(POINTS, id="hall")]
    scenes = as_scenes(iter(items))
    assert [scene.id for scene in scenes] == ["#0", "#1", "#2", "hall"]
    assert [scene.names for scene in scenes] == [("object",), ("cup",), (), ()]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "there are no scenes"),
        ([POINTS], "scene #0: expected a Scene or"),
        ([(POINTS, BOXES), (POINTS, [[0, 0, 0, 1, 0, 1]])], "scene #1, box 0: .*above zero"),
        ([(BOXES, POINTS)], "scene #0, box 0: expected rows of x y z dx dy dz"),
    ],
)
def test_a_bad_list_names_the_scene(data, message):
    with pytest.raises(InputError, match=message):
        as_scenes(data)


def test_a_folder_of_no_known_layout_says_what_is_expected(tmp_path):
    with pytest.raises(InputError, match="expected points/ and labels/"):
        as_scenes(tmp_path)
    with pytest.raises(InputError, match="absent: no such folder"):
        as_scenes(tmp_path / "absent")
