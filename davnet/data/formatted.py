"""Bringing a scene from its files' unit and axes to ours, exactly once."""

import warnings
from collections.abc import Sequence

import numpy as np

from davnet.data.scans import FormattedScan, format_of
from davnet.data.statistics import typical_side
from davnet.structures.names import class_key
from davnet.structures.scan_format import METRES, STANDARD, ScanFormat
from davnet.structures.scene import PointCloud, Scan, Scene
from davnet.structures.task import Task

_SMALLEST_OBJECT, _LARGEST_OBJECT = 0.003, 30
"""In metres: the mean side of a typical one."""


def laid_over(given: ScanFormat | None, stored: ScanFormat) -> ScanFormat:
    """``given``, with what it leaves unset taken from a model's ``stored`` format."""
    if given is None:
        return stored
    # Another model's format may be given, whose unit is a default too.
    fields = given.model_dump(exclude_defaults=True) | given.model_dump(exclude_unset=True)
    merged = type(given).model_validate(dict(stored) | fields)
    return merged if given.states_unit else merged.as_default()


def own_format(scan: Scan, scan_format: ScanFormat) -> ScanFormat:
    """The format of one scan and its labels: its header's unit holds, unless the user has stated another."""
    return format_of(scan, scan_format, unit=scan_format.unit if scan_format.states_unit else None)


def formatted(scan: Scan, scan_format: ScanFormat) -> Scan:
    """``scan``, to be converted as it is read. Stated metres are recorded too, since they overrule a header."""
    return FormattedScan(scan, scan_format) if scan_format != STANDARD or scan_format.states_unit else scan


def converted(scene: Scene, scan_format: ScanFormat) -> Scene:
    """``scene``, whose scan and boxes are in ``scan_format`` or their header's unit, in metres with z up."""
    if isinstance(scene.scan, FormattedScan):
        return scene
    own = scan_format if _is_cloud_or_function(scene.scan) else own_format(scene.scan, scan_format)
    if (scan := formatted(scene.scan, own)) is scene.scan:
        return scene
    return Scene(scan, own.our_boxes(scene.boxes), scene.names, scene.id)


def converted_where_needed(scenes: Sequence[Scene], scan_format: ScanFormat, task: Task | None = None) -> list[Scene]:
    """As `converted`, for scenes that the user made, and may have converted already.

    With a ``task``, the format is only a model's default, and the reading that fits its classes' sizes wins.
    """
    clouds = [
        scene for scene in scenes if _is_cloud_or_function(scene.scan) and not isinstance(scene.scan, FormattedScan)
    ]
    # A `PointCloud`, or a function that gives one, is in metres by definition, unless its boxes rule that out.
    clouds_are_raw = scan_format.unit != "m" and _side(clouds) > _LARGEST_OBJECT
    if _are_converted([scene for scene in scenes if not _is_cloud_or_function(scene.scan)], scan_format, task):
        scan_format = ScanFormat(columns=scan_format.columns)
    return [
        scene if _is_cloud_or_function(scene.scan) and not clouds_are_raw else converted(scene, scan_format)
        for scene in scenes
    ]


def format_of_scene(scene: Scene) -> ScanFormat:
    """The format that ``scene`` was converted from, and that its results are written in."""
    return scene.scan.scan_format if isinstance(scene.scan, FormattedScan) else STANDARD


def _is_cloud_or_function(scan: Scan) -> bool:
    return isinstance(scan, PointCloud) or callable(scan)


def _side(scenes: Sequence[Scene]) -> float:
    return typical_side(scenes) if any(scene.names for scene in scenes) else 0


def _are_converted(scenes: Sequence[Scene], scan_format: ScanFormat, task: Task | None) -> bool:
    if (scan_format.unit, scan_format.up) == ("m", "z") or not (side := _side(scenes)):
        return False
    if task:
        return _size_error(scenes, STANDARD, task) + 0.1 < _size_error(scenes, scan_format, task)
    if too_small := side * METRES[scan_format.unit] < _SMALLEST_OBJECT < side:
        warnings.warn(
            f"the scenes' boxes measure about {side:.2g}, so they are taken to be in metres with z up already, and "
            f"not in {scan_format.unit}",
            stacklevel=4,
        )
    return too_small


def _size_error(scenes: Sequence[Scene], scan_format: ScanFormat, task: Task) -> float:
    """The mean of the logarithms by which sizes differ from their class's. Length and width may be swapped."""
    sizes = {class_key(name): each.size for name, each in zip(task.names, task.classes, strict=True)}
    average = np.mean(list(sizes.values()), axis=0)
    expected = np.array([sizes.get(class_key(name), average) for scene in scenes for name in scene.names])
    found = scan_format.our_boxes(np.vstack([scene.boxes for scene in scenes]))[:, 3:6]
    for each in (expected, found):
        each[:, :2].sort(axis=1)
    return float(np.abs(np.log(found / expected)).mean())
