"""Refusing a scan that is in another unit, or has another up axis, than it was read with.

The scan's proportions raise the suspicion. Where they leave room for doubt the model decides, by how sure it is of
its boxes when the scan is read each way.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from davnet.data.cropping import extents_of, in_square, width_of
from davnet.data.preprocessing import Preprocessing
from davnet.errors import InputError
from davnet.inference.pipeline import detect, evidence
from davnet.inference.preparing import TILE_BEYOND, prepare
from davnet.inference.tiling import MOST_TILES, square_keys
from davnet.scan_format import METRES, UNIT_NAMES, Axis, ScanFormat, Unit
from davnet.scene import Floats, PointCloud

if TYPE_CHECKING:
    from davnet.detector import Detector

_USUAL_WIDTH = 10
"""Of a scene, in units of the task's scale."""
_USABLE_POINTS = 32
"""If a training scene's worth of a scan holds fewer, nothing can be found in it."""
_FEWEST_POINTS = 100
_CLEARLY_BETTER = 1.25
_CONVINCING = 0.12
"""The `evidence` of three boxes that score 0.35. Less may come from a scan with no objects."""


def check_reading(
    detector: "Detector", cloud: PointCloud, scan_format: ScanFormat, unit_stated: bool = False, up_stated: bool = False
) -> None:
    """``cloud`` was read with ``scan_format``. What the user stated is only refused if nothing could be found."""
    check_size(cloud, detector.preprocessing, scan_format.unit)
    if len(cloud) < _FEWEST_POINTS:
        return
    some = cloud.xyz[:: 1 + len(cloud) // 500]
    extents = extents_of(some)
    units = [] if unit_stated else _likely_units(extents, detector, scan_format.unit)
    axes = [] if up_stated else _likely_axes(some, extents, detector.preprocessing.aspect or 0)
    if not (units or axes):
        return

    as_read, points_a_pass = _evidence(detector, cloud)
    supply = points_a_pass / min(len(cloud) / 2, detector.preprocessing.points)
    bar = max(_CLEARLY_BETTER * as_read, _CONVINCING)
    rivals: dict[tuple[str, str], float] = {}
    for unit in units:
        rescaled = replace(cloud, xyz=cloud.xyz * (METRES[unit] / METRES[scan_format.unit]))
        # Tiles with fewer points than the model draws, which this unit joins into one scene, need less proof.
        likely = supply < 1 and width_of(rescaled.xyz) <= TILE_BEYOND * _usual_width(detector.preprocessing)
        least = supply * max(0.7 * as_read, _CONVINCING / 4) if likely else bar
        rivals["unit", unit] = _evidence(detector, rescaled)[0] / least
    for up in axes:
        turned = ScanFormat(up=up).our_points(cloud)
        heights = turned.xyz[:: 1 + len(cloud) // 500, 2]
        bottom_heavy = heights.mean() > np.median(heights)  # As scenes with a floor are.
        named = _axis_name(ScanFormat(up=up).rotation[2] @ scan_format.rotation)
        rivals["up", named] = _evidence(detector, turned)[0] * (1.1 if bottom_heavy else 0.85) / bar
    option, value = max(rivals, key=rivals.__getitem__)
    if rivals[option, value] > 1:
        raise InputError(
            f"{cloud.source}: its {'unit' if option == 'unit' else 'up axis'} seems to be {value}, since it is then "
            f"far more like the scans that the model learned from. Pass --{option} {value} ({option}={value!r} in "
            f"Python), or --{option} {getattr(scan_format, option)} to read it as it is."
        )


def _usual_width(preprocessing: Preprocessing) -> float:
    return preprocessing.scene_width or _USUAL_WIDTH * preprocessing.scale


def check_size(cloud: PointCloud, preprocessing: Preprocessing, unit: Unit = "m") -> None:
    """Refuse a scan whose size and density can only mean another ``unit`` than the one it was read in."""
    width, usual_width = width_of(cloud.xyz), _usual_width(preprocessing)
    if width > 20 * usual_width:
        counts = np.unique(square_keys(cloud.xyz, usual_width)[0], return_counts=True)[1]
        if counts[counts >= _USABLE_POINTS].sum() > len(cloud) / 2 and len(counts) <= MOST_TILES:
            return
    elif not (0 < width < usual_width / 50 and len(cloud) >= _FEWEST_POINTS):
        return
    likely = min(UNIT_NAMES, key=lambda each: abs(math.log(width * METRES[each] / METRES[unit] / usual_width)))
    raise InputError(
        f"{cloud.source}: read in {unit}, it is {width:,.3g} m wide, and the model learned from scenes of "
        f"{usual_width:.3g} m. If it is in {UNIT_NAMES[likely]}, pass --unit {likely} (unit={likely!r} in Python). "
        f"If not, it is too small or too sparse for this model, or needs more than {MOST_TILES:,} tiles."
    )


def _likely_units(extents: Floats, detector: "Detector", unit: Unit) -> list[Unit]:
    width, height = extents[:2].max() / _usual_width(detector.preprocessing), extents[2]
    tallest = max(each.size[2] for each in detector.config.task.classes)
    if not ((width > 1.1 and height > 2 * tallest) or width < 0.35):
        return []
    factors = {each: METRES[each] / METRES[unit] for each in UNIT_NAMES}
    return [
        each
        for each, factor in factors.items()
        if (factor < 0.9 if width > 1 else factor > 1.1) and 0.4 < height * factor / tallest < 10
    ]


def _likely_axes(xyz: Floats, extents: Floats, usual_aspect: float) -> list[Axis]:
    """Scenes are wider than tall, and sensors seldom look straight up or down."""
    view = (xyz / np.linalg.norm(xyz, axis=1, keepdims=True).clip(min=1e-12)).mean(axis=0)
    looks_sideways, looks_along_z = math.hypot(*view[:2]) > 0.7, abs(view[2]) > 0.75
    least_aspect = max(usual_aspect, 0.7 if looks_along_z else 3 if looks_sideways else 1.3)
    axes: list[list[Axis]] = [["x", "-x"], ["y", "-y"]]
    return [up for i in range(2) if extents[2] > least_aspect * extents[i] for up in axes[i]]


def _axis_name(direction: Floats) -> str:
    axis = int(np.abs(direction).argmax())
    return ("-" if direction[axis] < 0 else "") + "xyz"[axis]


def _evidence(detector: "Detector", cloud: PointCloud) -> tuple[float, int]:
    """Of the whole scan, or of the best of a few squares of a wide one. Also how many points one holds."""
    width, parts = _usual_width(detector.preprocessing), [cloud]
    if width_of(cloud.xyz) > TILE_BEYOND * width:
        middles = cloud.xyz[np.random.default_rng(0).integers(len(cloud), size=3), :2]
        parts = [cloud.subset(in_square(cloud.xyz, middle, width / 2)) for middle in middles]
    results = detect(detector, [prepare(part, detector.preprocessing, tile=False) for part in parts])
    return max(evidence(each.found) for each in results), int(np.median([len(part) for part in parts]))
