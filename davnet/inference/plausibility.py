"""Refusing a scan that is in another unit, or has another up axis, than it was read with.

The scan's proportions raise the suspicion. Where they leave room for doubt the model decides, by how sure it is of
its boxes when the scan is read each way.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from davnet.data.transforms.cropping import extents_of, in_square, width_of
from davnet.data.transforms.preprocessing import Preprocessing, floor_of
from davnet.errors import InputError
from davnet.inference.lean import levelling
from davnet.inference.pipeline import detect, evidence
from davnet.inference.pose import view_of
from davnet.inference.preparing import TILE_BEYOND, prepare
from davnet.inference.tiling import MOST_TILES, square_keys
from davnet.structures.scan_format import METRES, UNIT_NAMES, Axis, ScanFormat, Unit
from davnet.structures.scene import Floats, PointCloud

if TYPE_CHECKING:
    from davnet.models import Detector

_USUAL_WIDTH = 10
"""Of a scene, in units of the task's scale."""
_USABLE_POINTS = 32
"""If a training scene's worth of a scan holds fewer, nothing can be found in it."""
_FEWEST_POINTS = 100
_RARE = ("in", "x", "-x", "-z")
_DOMINANT = 0.2
"""The share of the points that makes a level layer a floor, or else a ceiling."""
_CONVINCING = 0.12
"""The `evidence` of three boxes that score 0.35. Less may come from a scan with no objects."""


@dataclass(frozen=True)
class _Trial:
    """How the model did on a scan that was read in one way."""

    evidence: float
    points: int
    """In one pass through the network."""

    @property
    def beaten_by(self) -> float:
        return max(1.25 * self.evidence, _CONVINCING)

    @property
    def nearly_equalled_by(self) -> float:
        return max(0.7 * self.evidence, _CONVINCING / 20)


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
    axes = [] if up_stated else _likely_axes(some, extents, detector.preprocessing)
    if not (units or axes):
        return

    as_read = _trial(detector, cloud)
    odds: dict[tuple[str, str], float] = {}
    for unit in units:
        odds["unit", unit] = _odds_of_unit(detector, cloud, METRES[unit] / METRES[scan_format.unit], as_read)
    for up in axes:
        named = _axis_name(ScanFormat(up=up).rotation[2] @ scan_format.rotation)
        odds["up", named] = _odds_of_axis(detector, cloud, up, as_read)
    if convincing := [each for each in odds if odds[each] > 1]:
        option, value = max(convincing, key=lambda each: odds[each] * (0.25 if each[1] in _RARE else 1))
        raise InputError(
            f"{cloud.source}: its {'unit' if option == 'unit' else 'up axis'} seems to be {value}, since it is then "
            f"far more like the scans that the model learned from. Pass --{option} {value} ({option}={value!r} in "
            "Python), or the right one if that guess is wrong. "
            f"With --{option} {getattr(scan_format, option)} it is read as it is."
        )


def _odds_of_unit(detector: "Detector", cloud: PointCloud, factor: float, as_read: _Trial) -> float:
    """Above 1 if the scan should be scaled by ``factor``."""
    rescaled, inputs = replace(cloud, xyz=cloud.xyz * factor), detector.preprocessing
    supply = as_read.points / min(len(cloud) / 2, inputs.points)
    sensor_is_high = view_of(cloud.xyz) is not None and -floor_of(cloud.xyz) > 1.5 * _tallest_class(detector)
    # Less proof is needed if the unit makes one ordinary scene of sparse tiles, or of a frame taken from high up.
    fits, needed = width_of(rescaled.xyz) <= TILE_BEYOND * _usual_width(inputs), as_read.beaten_by
    if fits and supply < 1:
        needed = supply * as_read.nearly_equalled_by
    elif fits and sensor_is_high:
        needed = 2 * as_read.nearly_equalled_by
    return _trial(detector, rescaled).evidence / needed


def _odds_of_axis(detector: "Detector", cloud: PointCloud, up: Axis, as_read: _Trial) -> float:
    """Above 1 if ``up`` is the scan's up axis."""
    turned = ScanFormat(up=up).our_points(cloud)
    some = turned.xyz[:: 1 + len(cloud) // 2000]
    level = levelling(some)
    heights = some[:, 2] if level is None else some @ level[2]
    at_bottom, at_top = _plane_shares(heights, detector.preprocessing.scale)
    view, as_read_level = _mean_direction(cloud.xyz), levelling(cloud.xyz)
    if max(at_bottom, at_top) > _DOMINANT:  # A floor has the objects over it.
        right_way_up, needed = at_bottom > at_top, as_read.nearly_equalled_by
    elif _looks_along_z(cloud.xyz) and (as_read_level is None or abs(as_read_level[2] @ view) > 0.6):
        right_way_up, needed = bool(heights.mean() < 0), as_read.nearly_equalled_by  # Cameras mostly look down.
    else:
        right_way_up, needed = bool(heights.mean() > np.median(heights)), as_read.beaten_by
    return _trial(detector, turned).evidence * (1.1 if right_way_up else 0.4) / needed


def _plane_shares(heights: Floats, scale: float) -> tuple[float, float]:
    """The shares of the points in a level layer at the bottom, and at the top, beyond what an even spread gives."""
    thickness, (low, high) = 0.2 * scale, np.percentile(heights, [0.3, 99.7])
    even = thickness / max(high - low, thickness)
    bottom, top = (max(0, float((np.abs(heights - end) < thickness).mean() - 1.5 * even)) for end in (low, high))
    return bottom, top


def _tallest_class(detector: "Detector") -> float:
    return max(each.size[2] for each in detector.config.task.classes)


def _mean_direction(xyz: Floats) -> Floats:
    """(3,): of the points, from the origin."""
    some = xyz[:: 1 + len(xyz) // 500]
    return np.asarray((some / np.linalg.norm(some, axis=1, keepdims=True).clip(min=1e-12)).mean(axis=0))


def _looks_along_z(xyz: Floats) -> bool:
    return bool(abs(_mean_direction(xyz)[2]) > 0.75 and np.linalg.norm(xyz[0]) < 5 * extents_of(xyz).max())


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
    tallest = _tallest_class(detector)
    if not ((width > 1.1 and height > 2 * tallest) or width < 0.35):
        return []
    factors = {each: METRES[each] / METRES[unit] for each in UNIT_NAMES}
    return [
        each
        for each, factor in factors.items()
        if (factor < 0.9 if width > 1 else factor > 1.1) and 0.4 < height * factor / tallest < 10
    ]


def _likely_axes(xyz: Floats, extents: Floats, preprocessing: Preprocessing) -> list[Axis]:
    """Scenes are wider than tall and have a floor, and sensors seldom look straight up or down."""
    looks_sideways = math.hypot(*_mean_direction(xyz)[:2]) > 0.7
    least_aspect = max(1.2 * (preprocessing.aspect or 0), 0.6 if _looks_along_z(xyz) else 3 if looks_sideways else 1.3)
    axes: list[list[Axis]] = [["x", "-x"], ["y", "-y"]]
    likely = [up for i in range(2) if extents[2] > least_aspect * extents[i] for up in axes[i]]
    at_bottom, at_top = _plane_shares(xyz[:, 2], preprocessing.scale)
    upside_down = at_top > max(_DOMINANT, 4 * at_bottom) and preprocessing.storeys is not False
    seen_from_above = looks_sideways and xyz[:, 2].max() < 0  # As a bare table is.
    return [*likely, "-z"] if upside_down and not seen_from_above else likely


def _axis_name(direction: Floats) -> str:
    axis = int(np.abs(direction).argmax())
    return ("-" if direction[axis] < 0 else "") + "xyz"[axis]


def _trial(detector: "Detector", cloud: PointCloud) -> _Trial:
    """Of the whole scan, or of the best of a few squares of a wide one."""
    width, parts = _usual_width(detector.preprocessing), [cloud]
    if width_of(cloud.xyz) > TILE_BEYOND * width:
        middles = cloud.xyz[np.random.default_rng(0).integers(len(cloud), size=3), :2]
        parts = [cloud.subset(in_square(cloud.xyz, middle, width / 2)) for middle in middles]
    results = detect(detector, [prepare(part, detector.preprocessing, tile=False) for part in parts])
    return _Trial(max(evidence(each.found) for each in results), int(np.median([len(part) for part in parts])))
