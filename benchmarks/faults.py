"""What sensors do to scans. Each fault takes clean points, the task's scale and a random generator.

It returns the faulty points, and a function that brings detections in them back to the clean scan's frame.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from davnet.data.geometry import rotation, turn


def floor(xyz):
    return np.percentile(xyz[:, 2], 1)


def unchanged(found):
    return found


def mixed(xyz, more, rng):
    return np.insert(xyz, rng.integers(len(xyz), size=len(more)), more, axis=0)


def clean(xyz, scale, rng):
    return xyz, unchanged


def reflections(xyz, scale, rng, share=0.02):
    """Mirror images, under the floor, of points that lie above it."""
    raised = xyz[xyz[:, 2] > floor(xyz) + 0.05 * scale]
    images = rng.choice(raised, round(share * len(xyz))) * [1, 1, -1] + [0, 0, 2 * floor(xyz)]
    return mixed(xyz, images, rng), unchanged


def lower_floor(xyz, scale, rng, share=0.03, drop=0.5):
    """A strip beside the scene, ``drop`` metres lower."""
    low, high = np.percentile(xyz, [2, 98], axis=0)
    level = floor(xyz) - drop
    strip = rng.uniform(
        [high[0], low[1], level], [high[0] + scale, high[1], level + 0.01 * scale], (int(share * len(xyz)), 3)
    )
    return mixed(xyz, strip, rng), unchanged


def two_storeys(xyz, scale, rng, scored):
    """The scene again, one storey down. ``scored`` is 0 for the upper one and 1 for the lower."""
    height = max(2.4 * scale, np.ptp(xyz[:, 2]) + 0.2 * scale)
    middle = np.mean(np.percentile(xyz[:, 2], [1, 50])) - height / 2

    def restore(found):
        found = found.subset((found.boxes[:, 2] < middle) == scored)
        return replace(found, boxes=found.boxes + np.eye(7)[2] * height * scored)

    return mixed(xyz, xyz - [0, 0, height], rng), restore


def no_returns(xyz, scale, rng):
    """A tenth of the rows are zeros, in a frame whose origin lies under the floor."""
    shift = np.array([0, 0, scale - floor(xyz), 0, 0, 0, 0])
    faulty = mixed(xyz + shift[:3], np.zeros((len(xyz) // 9, 3)), rng)
    return faulty, lambda found: replace(found, boxes=found.boxes - shift)


def rotated(xyz, matrix):
    def restore(found):
        fronts = found.rotations[:, :, 0] @ matrix
        yaw = np.arctan2(fronts[:, 1], fronts[:, 0])
        return replace(found, boxes=np.column_stack([found.boxes[:, :3] @ matrix, found.boxes[:, 3:6], yaw]), tilt=None)

    return xyz @ matrix.T, restore


def lean(xyz, scale, rng, degrees):
    """About a random horizontal axis."""
    axis = turn(rng.uniform(0, math.tau))
    return rotated(xyz, axis @ rotation([math.radians(degrees), 0, 0], "x") @ axis.T)


def turned(xyz, scale, rng, degrees):
    return rotated(xyz, turn(math.radians(degrees)))


def slope(xyz, scale, rng, rise=0.1):
    """The ground rises along x, and what stands on it stays upright."""

    def restore(found):
        return replace(found, boxes=found.boxes - rise * found.boxes[:, :1] * np.eye(7)[2])

    return xyz + rise * xyz[:, :1] * [0, 0, 1], restore


FAULTS = {
    "clean": clean,
    "2% reflected under the floor": reflections,
    "3% on a floor 0.5 m lower": lower_floor,
    "30% on a floor 0.75 m lower": partial(lower_floor, share=0.3, drop=0.75),
    "upper of two storeys": partial(two_storeys, scored=0),
    "lower of two storeys": partial(two_storeys, scored=1),
    "a tenth at the origin": no_returns,
    **{f"leans {degrees}°": partial(lean, degrees=degrees) for degrees in (10, 20, 35)},
    **{f"turned {degrees}°": partial(turned, degrees=degrees) for degrees in (90, 180)},
    "ground rises by 10%": slope,
}
