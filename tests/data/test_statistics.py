import pytest

from davnet import InputError, Scene
from davnet.data import derive_task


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
