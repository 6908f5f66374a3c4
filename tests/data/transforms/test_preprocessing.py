import numpy as np
import pytest

from davnet import InputError
from davnet.data.transforms.preprocessing import Preprocessing

XYZ = np.random.default_rng(0).uniform(-2, 2, (300, 3))


def sample(scan, points=100, **fields):
    return Preprocessing(points, **fields).sample(scan, np.random.default_rng(1))


def test_points_are_drawn_once_each_in_a_shuffled_order():
    drawn = sample(XYZ, 300)
    assert sorted(drawn.indices) == list(range(300)) != drawn.indices.tolist()
    np.testing.assert_array_equal(drawn.points[:, :3], XYZ[drawn.indices].astype(np.float32))


def test_a_small_scan_gives_all_its_points_before_repeating_any():
    drawn = sample(XYZ[:30])
    assert drawn.points.shape == (100, 4)
    assert sorted(drawn.indices[:30]) == list(range(30))


def test_a_scan_without_points_is_marked_empty():
    assert sample([]).empty
    assert not sample(XYZ[:1]).empty


def test_height_is_measured_from_the_floor_and_not_from_a_stray_point():
    xyz = XYZ.copy()
    xyz[:, 2] = np.repeat([-50, -1.5, 0.5], [1, 199, 100])
    drawn = sample(xyz, 300)
    np.testing.assert_allclose(drawn.points[:, 3], xyz[drawn.indices, 2] + 1.5)


def test_survey_coordinates_keep_their_precision():
    far = XYZ + np.array([512345, 5412345, 300])
    drawn = sample(far)
    np.testing.assert_allclose(drawn.points[:, :3].numpy() + drawn.origin, far[drawn.indices], rtol=0, atol=1e-5)


def test_a_scan_that_lacks_the_colour_a_model_needs_is_named(tmp_path):
    np.save(tmp_path / "grey.npy", XYZ)
    with pytest.raises(InputError, match=r"grey\.npy: this model needs colour"):
        sample(tmp_path / "grey.npy", colour=True)


def test_a_lidar_scan_is_cropped_and_keeps_all_its_far_points_in_shuffled_order():
    x = np.concatenate([np.linspace(1, 30, 500), np.linspace(41, 60, 20), [-1, 80]])
    scan = np.column_stack([x, np.zeros((len(x), 2)), x / 100])
    fields = {"height": False, "intensity": True, "x_range": (0, 70), "keep_beyond": 40}
    points = Preprocessing(64, **fields).sample(scan, np.random.default_rng(0)).points.numpy()
    far = points[:, 0] > 40
    assert (far.sum(), far[:20].all()) == (20, False)
    assert 0 < points[:, 0].min() < points[:, 0].max() == 60
    assert points[:, 3] == pytest.approx(points[:, 0] / 100)
