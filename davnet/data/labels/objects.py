"""What the labelling tools' JSON has in common: a list of named boxes, which may be turned about any axis."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from davnet.errors import InputError
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Floats, checked_boxes

MOST_TILT = 20.0
"""In degrees. A box that leans more is not the upright box of the same sizes."""
_NOTABLE_TILT = 0.5


class RotatedBox(NamedTuple):
    """A labelled box that may be rotated about any axis, in its file's frame."""

    name: Any
    centre: Sequence[float]
    sizes: Sequence[float]
    rotation: Floats
    """(3, 3): its columns are the box's axes."""


def numbers(fields: dict[str, Any], keys: Sequence[str] = "xyz") -> list[float]:
    """The values of ``keys``, in that order."""
    return [float(fields[key]) for key in keys]


def each_parsed(path: Path, objects: Any, parse: Callable[[Any], Any]) -> list[Any]:
    """``parse`` of each of ``objects``. A failure becomes an `InputError` that names file and object."""
    if not isinstance(objects, list):
        raise InputError(f"{path}: expected a list of objects, got {objects!r:.200}")
    parsed = []
    for number, each in enumerate(objects, start=1):
        try:
            parsed.append(parse(each))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, object {number}: {cause}, in {each!r:.200}") from None
    return parsed


def upright(path: Path, objects: Sequence[RotatedBox], scan_format: ScanFormat) -> tuple[Floats, list[str]]:
    """Our boxes and their names. Each keeps its centre and sizes, and loses a slight tilt."""
    turn = scan_format.rotation
    axes = turn @ np.reshape([each.rotation for each in objects], (-1, 3, 3)) @ turn.T
    yaw = np.arctan2(axes[:, 1, 0], axes[:, 0, 0])
    rows = [[*each.centre, *each.sizes, angle] for each, angle in zip(objects, yaw, strict=True)]
    boxes = checked_boxes(rows, lambda i: f"{path}, object {i + 1}")
    tilts = np.degrees(np.arccos(np.abs(axes[:, 2, 2]).clip(max=1)))
    if tilts.max(initial=0) > MOST_TILT:
        raise InputError(
            f"{path}, object {tilts.argmax() + 1}: the box leans {tilts.max():.0f}°, and only upright boxes, within "
            f"{MOST_TILT:.0f}°, can be learned (if {scan_format.up} is not the axis that points up, pass --up)"
        )
    if leaning := np.count_nonzero(tilts > _NOTABLE_TILT):
        warnings.warn(
            f"{path}: {leaning} boxes have a tilt of up to {tilts.max():.1f}°, and are read as upright", stacklevel=4
        )
    names = ["" if each.name is None else str(each.name).strip() for each in objects]
    if "" in names:
        raise InputError(f"{path}, object {names.index('') + 1}: the class name is missing")
    return scan_format.our_boxes(boxes), names
