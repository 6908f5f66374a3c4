"""Refusing a scan that is in another unit, or has another up axis, than it was read with.

The scan's proportions raise the suspicion. Where they leave room for doubt the model decides, by how sure it is of
its boxes when the scan is read each way.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from davnet.data.cropping import in_square, width_of
from davnet.data.preprocessing import Preprocessing
from davnet.errors import InputError
from davnet.inference.pipeline import detect, evidence
from davnet.inference.preparing import prepare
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
_CONVINCING, _LEAST_EVIDENCE = 2.0, 0.05


def check_reading(
    detector: "Detector", cloud: PointCloud, scan_format: ScanFormat, unit_stated: bool = False, up_stated: bool = False
) -> None:
    """``cloud`` was read with ``scan_format``. What the user stated is only refused if nothing could be found."""
    check_size(cloud, detector.preprocessing, scan_format.unit)
    if len(cloud) < _FEWEST_POINTS:
        return
    some = cloud.xyz[:: 1 + len(cloud) // 500]
    extents = _extents(some)
    rivals = [] if unit_stated else [{"unit": each} for each in _likely_units(extents, detector, scan_format.unit)]
    rivals += [] if up_stated else [{"up": each} for each in _likely_axes(some, extents, scan_format)]
    if not rivals:
        return
    to_file = np.linalg.inv(scan_format.box_matrix[:3, :3])
    as_read = _evidence(detector, cloud)
    scores = [
        _evidence(detector, replace(cloud, xyz=cloud.xyz @ (scan_format.replace(each).box_matrix[:3, :3] @ to_file).T))
        for each in rivals
    ]
    if max(scores) > max(_CONVINCING * as_read, _LEAST_EVIDENCE):
        ((option, value),) = rivals[int(np.argmax(scores))].items()
        guess = f"be in {UNIT_NAMES[value]}" if option == "unit" else f"have {value} up"
        raise InputError(
            f"{cloud.source}: it seems to {guess}: read so, it is far more like the scans that the model learned from. "
            f"Pass --{option} {value} ({option}={value!r} in Python), or --{option} {getattr(scan_format, option)} "
            "to read it as it is."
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


def _extents(xyz: Floats) -> Floats:
    """(3,), without the outermost points."""
    ordered, skipped = np.sort(xyz, axis=0), len(xyz) // 50
    return np.asarray(ordered[-1 - skipped] - ordered[skipped])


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


def _likely_axes(xyz: Floats, extents: Floats, scan_format: ScanFormat) -> list[Axis]:
    """Scenes are wider than tall, and sensors seldom look straight up or down."""
    view = (xyz / np.linalg.norm(xyz, axis=1, keepdims=True).clip(min=1e-12)).mean(axis=0)
    looks_sideways, looks_along_z = math.hypot(*view[:2]) > 0.7, abs(view[2]) > 0.75
    thin = extents[:2] * (0.7 if looks_along_z else 3 if looks_sideways else 1.3) < extents[2]
    names = ["xyz"[np.abs(row).argmax()] for row in scan_format.rotation[:2][thin]]
    return [sign + name for name in names for sign in ("", "-")]


def _evidence(detector: "Detector", cloud: PointCloud) -> float:
    """Of the whole scan, or of the best of a few squares of a wide one."""
    width, parts = _usual_width(detector.preprocessing), [cloud]
    if width_of(cloud.xyz) > 1.5 * width:
        middles = cloud.xyz[np.random.default_rng(0).integers(len(cloud), size=3), :2]
        parts = [cloud.subset(in_square(cloud.xyz, middle, width / 2)) for middle in middles]
    results = detect(detector, [prepare(part, detector.preprocessing, tile=False) for part in parts])
    return max(evidence(each.found) for each in results)
