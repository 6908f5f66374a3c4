import numpy as np

from davnet.data.simulation import camera
from davnet.data.simulation.furniture import Part

EYE = np.array([0, 0, 0.5])


def depths(parts, *slopes):
    return camera.depths(parts, EYE, np.array([[1, slope, 0] for slope in slopes], dtype=float).T)


def test_a_near_part_hides_a_far_one():
    near, far = Part((1, 2), (-0.5, 0.5), (0, 1)), Part((3, 4), (-3, 3), (0, 1))
    for parts in ([near, far], [far, near]):
        assert depths(parts, 0, 0.75, 2).tolist() == [1, 3, np.inf]


def test_a_part_behind_the_camera_is_not_seen():
    assert depths([Part((-2, -1), (-1, 1), (0, 1))], 0).tolist() == [np.inf]


def test_a_round_part_has_no_corners():
    spans = (1, 3), (-1, 1), (0, 1)
    assert depths([Part(*spans)], 0, 0.5, 0.9).tolist() == [1, 1, 1]
    np.testing.assert_allclose(depths([Part(*spans, round=True)], 0, 0.5, 0.9), [1, 1.2, np.inf])


def test_noise_grows_with_depth_until_nothing_returns():
    pixels, rng = camera.ROWS * camera.COLUMNS, np.random.default_rng(0)
    (near, returned), (far, _), (_, too_far) = (camera.measure(np.full(pixels, depth), rng) for depth in (1, 5, 9))
    assert 0 < 5 * near.std() < far.std() < 0.05
    assert 0.95 < returned.mean() < 1
    assert not too_far.any()
