import numpy as np
import pytest

from davnet import Detections, InputError, PointCloud, Scene

BOX = [1, 2, 3, 4, 5, 6, 0.5]


def test_points_that_are_not_finite_are_dropped_and_counted():
    rows = np.arange(20.0).reshape(5, 4)
    rows[1, 0], rows[3, 2] = np.nan, np.inf
    with pytest.warns(UserWarning, match="hall: dropped 2 points"):
        cloud = PointCloud.from_array(rows, "hall", instances=np.arange(5))
    assert cloud.dropped == 2
    assert cloud.xyz.tolist() == rows[[0, 2, 4], :3].tolist()
    assert cloud.intensity.tolist() == [3, 11, 19]
    assert cloud.instances.tolist() == [0, 2, 4]


def test_a_point_without_a_finite_colour_is_kept():
    cloud = PointCloud.from_array([[1, 2, 3, np.nan, 0.5, 1]])
    assert cloud.colour.tolist() == [[0, 0.5, 1]]


@pytest.mark.parametrize("white", [1, 255, 65535])
def test_colour_runs_from_zero_to_one_whatever_its_depth(white):
    rows = np.array([[0, 0, 0, 0, 0.2 * white, white]])
    np.testing.assert_allclose(PointCloud.from_array(rows).colour, [[0, 0.2, 1]], rtol=1e-6)
    assert rows[0, 5] == white


def test_named_columns_are_found_in_any_order_and_case():
    table = np.array([(9, 3, 2, 1)], dtype=[("Intensity", "u2"), ("Z", "f4"), ("Y", "f4"), ("X", "f4")])
    cloud = PointCloud.from_array(table)
    assert (cloud.xyz.tolist(), cloud.intensity.tolist(), cloud.colour) == ([[1, 2, 3]], [9], None)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 1000)), "transpose"),
        (np.zeros((10, 2)), r"shape \(10, 2\)"),
        (np.zeros((2, 10, 3)), r"shape \(2, 10, 3\)"),
        ([["a", "b", "c"]], "numbers"),
        (np.zeros(2, dtype=[("east", "f4"), ("north", "f4")]), "it has east, north"),
    ],
)
def test_an_array_that_is_not_points_is_refused(array, cause):
    with pytest.raises(InputError, match=f"hall: .*{cause}"):
        PointCloud.from_array(array, "hall")


def test_boxes_without_yaw_or_names_get_defaults():
    scene = Scene([], [BOX[:6]])
    assert (scene.boxes.tolist(), scene.names) == ([[*BOX[:6], 0]], ("object",))


@pytest.mark.parametrize(
    ("column", "value", "cause"), [(3, 0, "above zero"), (5, -1, "above zero"), (6, np.nan, "finite")]
)
def test_an_impossible_box_is_named(column, value, cause):
    boxes = np.array([BOX, BOX])
    boxes[1, column] = value
    with pytest.raises(InputError, match=f"scene hall, box 1: .*{cause}"):
        Scene([], boxes, id="hall")


@pytest.mark.parametrize("names", [["chair"], "ab"])
def test_each_box_needs_one_name(names):
    with pytest.raises(InputError, match="list of 2 class names"):
        Scene([], [BOX, BOX], names)


def test_detections_above_a_score_keep_their_names():
    found = Detections(np.array([BOX] * 3), np.array([0.9, 0.5, 0.1]), np.array([1, 0, 1]), ("chair", "table"))
    assert found.above(0.5).names == ["table", "chair"]
    assert found.above(1).boxes.shape == (0, 7)
