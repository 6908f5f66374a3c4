"""Refusing coordinates in which objects have lost their shape: degrees, or survey coordinates rounded to float32."""

import numpy as np

from davnet.data.scans.headers import HOW_TO_PROJECT
from davnet.errors import InputError
from davnet.structures.scene import Floats, PointCloud

_FEWEST_POINTS, _SAMPLED = 20, 256
_TALLEST = 300
"""Height over width. A degree is 100 km, so in degrees this is ground that rises by 0.3%; in metres, no scan."""
_WIDEST_DEGREES = 0.5
_COARSEST_METRES, _COARSEST_SHARE = 0.1, 0.01
"""Steps between coordinates must stay under both; the share is of the scan's width."""
_FINE_METRES = 0.004


def check_coordinates(cloud: PointCloud, metres: float) -> None:
    """Raises `InputError` for such coordinates. ``cloud`` is as stored, in a unit that is ``metres`` long."""
    if len(cloud) < _FEWEST_POINTS:
        return
    some = cloud.xyz[:: 1 + len(cloud) // _SAMPLED]
    ordered, strays = np.sort(some, axis=0), len(some) // 20
    middle, extents = ordered[len(some) // 2], ordered[-1 - strays] - ordered[strays]
    if _are_degrees(middle, extents):
        raise InputError(
            f"{cloud.source}: x and y seem to be longitude and latitude in degrees: they span {extents[:2].max():.2g} "
            f"around ({middle[0]:.4f}, {middle[1]:.4f}), and z spans {extents[2]:.3g}; {HOW_TO_PROJECT}"
        )
    step = _float32_step(some, middle) * metres
    if step > max(_FINE_METRES, min(_COARSEST_METRES, _COARSEST_SHARE * extents.max() * metres)):
        raise InputError(
            f"{cloud.source}: its coordinates were rounded to float32, which at {np.abs(middle).max():,.0f} has steps "
            f"of {step:.2g} m: too coarse to show objects. No option can undo that. Export it again as float64 or LAS, "
            "or subtract an offset before it becomes float32."
        )


def _are_degrees(middle: Floats, extents: Floats) -> bool:
    width, distance = extents[:2].max(), np.abs(middle[:2]).max()
    on_the_globe = _WIDEST_DEGREES < distance <= 360 and np.abs(middle[:2]).min() <= 90
    return bool(on_the_globe and 0 < width < _WIDEST_DEGREES and extents[2] > _TALLEST * width)


def _float32_step(some: Floats, middle: Floats) -> float:
    """Between the values of the axis that is farthest from zero, if they were float32; otherwise 0."""
    steps = np.ldexp(1.0, np.frexp(middle)[1] - 24)
    step = float(steps.max())
    if (some[:, steps.argmax()] % step).any():
        return 0
    # A raster's cells lie on a grid too, but along both x and y, and it is coarser than float32 would make it.
    is_raster = not (some[:, :2] % max(step, 2 * steps[:2].min())).any() and np.ptp(some[:, :2], axis=0).all()
    return 0 if is_raster else step
