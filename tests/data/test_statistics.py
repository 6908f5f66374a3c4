import numpy as np
import pytest

from davnet import InputError, Scene
from davnet.data import derive_task
from davnet.data.statistics import survey_scans


def scene(sides, names=None, yaw=0):
    return Scene([], [[0, 0, 0, side, 2 * side, 3 * side, yaw] for side in sides], names)


def test_classes_are_sorted_merged_across_letter_case_and_given_median_sizes():
    task = derive_task([scene([5, 1], ["table", "CHAIR"]), scene([]), scene([2, 90], ["Chair", "Chair"])])
    assert [(each.name, each.size) for each in task.classes] == [("Chair", (2, 4, 6)), ("table", (5, 10, 15))]


def test_a_task_is_oriented_if_any_box_is_turned():
    assert not derive_task([scene([1])]).oriented
    assert derive_task([scene([1]), scene([1], yaw=0.1)]).oriented


def test_the_scale_follows_the_objects():
    assert derive_task([scene([16, 32])]).scale == 16 * derive_task([scene([1, 2])]).scale


def test_scenes_without_boxes_give_no_task():
    with pytest.raises(InputError, match="none of the 2 scenes has a box"):
        derive_task([scene([]), scene([])])


@pytest.mark.parametrize("turned", [1, 2])
def test_one_mistyped_yaw_among_many_boxes_makes_no_task_oriented(turned):
    assert derive_task([scene([1] * 200), scene([1] * turned, yaw=0.9)]).oriented == (turned > 1)


def test_a_few_stray_points_change_no_survey():
    scan, boxes = np.random.default_rng(0).random((2000, 4)) + np.array([0, 500, 0, 0]), [[0.5, 500.5, 0.5, 1, 1, 1]]
    strays = np.vstack([[0.1, 0.1, 0, 0.5], [9e3, 0, 1, 6e4], [0, 500, -9999, 0], scan])
    clean, dirty = (survey_scans([Scene(each, boxes)] * 6) for each in (scan, strays))
    assert (dirty.view_axis, dirty.intensity_range) == (clean.view_axis, clean.intensity_range) == (None, (0, 1))
    assert (dirty.width, dirty.on_objects) == pytest.approx((clean.width, clean.on_objects), abs=0.02)
