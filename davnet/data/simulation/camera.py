"""A depth camera: casting rays at parts, and a sensor's noise."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from davnet.data.geometry import turn
from davnet.data.simulation.furniture import Part, bounds
from davnet.structures.scene import Floats

COLUMNS, ROWS = 128, 96
FIELD_OF_VIEW = np.radians(70)
"""Across the columns."""
MAX_RANGE = 8.0


def pixel_rays(yaw: float, pitch: float) -> Floats:
    """Directions (3, pixels) of a camera that looks along ``yaw``, tilted down by ``pitch``. Depth 1 each."""
    half_width = np.tan(FIELD_OF_VIEW / 2)
    grid = np.meshgrid(np.linspace(1, -1, COLUMNS), np.linspace(1, -1, ROWS) * ROWS / COLUMNS)
    left, up = (half_width * axis.ravel() for axis in grid)
    cos, sin = np.cos(pitch), np.sin(pitch)
    rays: Floats = turn(yaw) @ np.stack([cos + up * sin, left, up * cos - sin])
    return rays


def block_crossings(block: Floats, eye: Floats, rays: Floats) -> tuple[Floats, Floats]:
    """The depths at which ``rays`` (3, R) enter and leave ``block`` (3, 2). A miss enters after it leaves."""
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (block[:, :1] - eye[:, None]) / rays, (block[:, 1:] - eye[:, None]) / rays
    return np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)


def depths(parts: list[Part], eye: Floats, rays: Floats) -> Floats:
    """How deep each ray first meets a part; infinite if it meets none. All are in the parts' frame."""
    enter, leave = block_crossings(bounds(parts), eye, rays)
    near = np.flatnonzero((enter < leave) & (leave > 0))
    near_rays, nearest = rays.take(near, axis=1), np.full(len(near), np.inf)
    for part in parts:
        block = np.array([part.x, part.y, part.z])
        enter, leave = block_crossings(block, eye, near_rays)
        if part.round:
            side_enter, side_leave = _cylinder_crossings(block, eye, near_rays)
            enter, leave = np.maximum(enter, side_enter), np.minimum(leave, side_leave)
        np.minimum(nearest, enter, out=nearest, where=(enter < leave) & (enter > 0))
    result = np.full(rays.shape[1], np.inf)
    result[near] = nearest
    return result


def measure(depth: Floats, rng: Generator) -> tuple[Floats, NDArray[np.bool_]]:
    """Noisy depths, and which pixels have one. Noise grows with depth squared, and edges often drop out."""
    image = depth.reshape(ROWS, COLUMNS)
    on_edge = (np.abs(image - np.roll(image, 1, axis=1)) > 0.1 * image).ravel()
    returned = (depth < MAX_RANGE) & (rng.random(len(depth)) > np.where(on_edge, 0.4, 0.02))
    return depth + rng.standard_normal(len(depth)) * (0.002 + 0.001 * depth**2), returned


def _cylinder_crossings(block: Floats, eye: Floats, rays: Floats) -> tuple[Floats, Floats]:
    centre, radii = block[:2].mean(axis=1), np.diff(block[:2])[:, 0] / 2
    start, step = (eye[:2] - centre) / radii, rays[:2] / radii[:, None]
    speed = (step**2).sum(axis=0)
    closest = -(start @ step) / speed
    half_chord = np.sqrt(np.maximum(closest**2 - (start @ start - 1) / speed, 0))
    return closest - half_chord, closest + half_chord
