import math

import numpy as np

from davnet import PointCloud, Scene
from davnet.data.geometry import rotation
from davnet.views.content import gather, segments

BOX = np.array([[10.0, 20, 30, 4, 2, 1, 0]])


def test_the_arrow_on_a_box_points_along_its_heading():
    turned = BOX + np.eye(7)[6] * math.pi / 2
    np.testing.assert_allclose(segments(turned)[12], [[10, 20, 30.5], [10, 22, 30.5]])


def test_a_tilted_box_is_rotated_about_its_centre():
    lines = segments(BOX, rotation([math.pi / 2, 0, 0], "x"))
    np.testing.assert_allclose([lines.min(axis=(0, 1)), lines.max(axis=(0, 1))], [[8, 19.5, 29], [12, 20.5, 31]])
    np.testing.assert_allclose(lines[12, 0], [10, 19.5, 30])


def test_a_large_scan_far_from_the_origin_is_subsampled_and_drawn_near_it():
    xyz = np.random.default_rng(0).random((500, 3)) + 5e6
    content = gather(Scene(PointCloud(xyz)), "", 0, max_points=100)
    assert (len(content.cloud), content.total_points) == (100, 500)
    assert np.abs(content.cloud.xyz - content.origin).max() < 1000
