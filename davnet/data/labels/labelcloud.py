"""labelCloud's JSON labels. ``_classes.json`` beside them says which of its formats they are in."""

import colorsys
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from davnet.data.geometry import rotation, turn
from davnet.data.labels.objects import RotatedBox, each_parsed, numbers, upright
from davnet.data.labels.prelabels import json_mark
from davnet.errors import InputError
from davnet.files import read_json, reading, write_json
from davnet.structures.scan_format import Axis, ScanFormat
from davnet.structures.scene import Floats

SETTINGS = "_classes.json"
_DEGREES, _RADIANS = "centroid_abs", "centroid_rel"
_SIZES = "length", "width", "height"


def declared_format(folder: Path) -> str | None:
    """The format that the folder's ``_classes.json`` names, in lower case, if it names one."""
    if not (path := folder / SETTINGS).exists():
        return None
    with reading(path, "labelCloud's classes"):
        return str(read_json(path).get("format", "")).lower() or None


def read(path: Path, content: dict[str, Any], scan_format: ScanFormat) -> tuple[Floats, list[str]]:
    """Boxes (K, 7) in metres with z up, and their classes, from the parsed ``content`` of ``path``."""
    angles = _angles(path, content)
    in_radians = any(angles) and _format_of(path, angles) == _RADIANS
    return upright(path, each_parsed(path, content["objects"], partial(_parse, in_radians)), scan_format)


def write(
    path: Path,
    boxes: Floats,
    names: Sequence[str],
    up: Axis = "z",
    scan: Path | None = None,
    tilt: Floats | None = None,
) -> None:
    """``boxes`` are in their scan's frame. Their classes join those in ``_classes.json``.

    ``scan`` is the file that a model found them in, and marks them as uncorrected. ``tilt`` is as in `Detections`.
    """
    in_radians = _declare(path.parent, names) == _RADIANS
    objects = []
    for (*centre, dx, dy, dz, yaw), name in zip(boxes.tolist(), names, strict=True):
        angles = [(-yaw if up.startswith("-") else yaw) if axis == up[-1] else 0.0 for axis in "xyz"]
        if tilt is not None:
            angles = _angles_of(tilt @ rotation(angles, "zyx"))
        turns = [math.remainder(angle, math.tau) if in_radians else math.degrees(angle) % 360 for angle in angles]
        objects.append(
            {
                "name": name,
                "centroid": dict(zip("xyz", centre, strict=True)),
                "dimensions": dict(zip(_SIZES, (dx, dy, dz), strict=True)),
                "rotations": dict(zip("xyz", turns, strict=True)),
            }
        )
    mark = json_mark(objects) if scan else {}
    scan = scan or Path("pointclouds", path.stem)
    write_json(path, {"folder": scan.parent.name, "filename": scan.name, "path": str(scan), "objects": objects} | mark)


def _angles_of(matrix: Floats) -> list[float]:
    """The turns about x, y and z that `_parse` makes this rotation (3, 3) from."""
    z = math.atan2(matrix[1, 0], matrix[0, 0])
    rest = turn(-z) @ matrix  # Exact even where the box's x axis is vertical, and z is arbitrary.
    return [math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), z]


def _parse(in_radians: bool, entry: Any) -> RotatedBox:
    if "vertices" not in entry:
        angles = [angle if in_radians else math.radians(angle) for angle in numbers(entry["rotations"])]
        return RotatedBox(
            entry["name"], numbers(entry["centroid"]), numbers(entry["dimensions"], _SIZES), rotation(angles, "zyx")
        )
    corners = np.array(entry["vertices"], dtype=np.float64).reshape(8, 3)
    edges = (corners[[3, 1, 4]] - corners[0]).T
    sizes = np.linalg.norm(edges, axis=0)
    return RotatedBox(entry["name"], corners.mean(axis=0).tolist(), sizes.tolist(), edges / np.where(sizes, sizes, 1))


def _angles(path: Path, content: dict[str, Any]) -> list[float]:
    each = each_parsed(
        path, content["objects"], lambda entry: [] if "vertices" in entry else numbers(entry["rotations"])
    )
    return [angle for angles in each for angle in angles]


def _format_of(path: Path, angles: list[float]) -> str:
    if (declared := declared_format(path.parent)) in (_DEGREES, _RADIANS):
        return declared
    # Older versions kept no record. Their degrees run from 0 to 360, and their radians from -π to π.
    others = ((each, read_json(each)) for each in sorted(path.parent.glob("[!._]*.[jJ][sS][oO][nN]")))
    more = (_angles(*each) for each in others if isinstance(each[1], dict) and "objects" in each[1])
    for each in (each for source in ([angles], more) for each in source if each):
        if max(map(abs, each)) > math.tau or min(each) < 0:
            return _DEGREES if max(map(abs, each)) > math.tau else _RADIANS
    raise InputError(
        f'{path}: its rotations could be degrees or radians; put a {SETTINGS} beside it that holds {{"format": '
        f'"{_DEGREES}"}} for degrees, or "{_RADIANS}" for radians'
    )


def _declare(folder: Path, names: Iterable[str]) -> str:
    """The folder's format."""
    path, declared = folder / SETTINGS, declared_format(folder)
    if declared is None and any(folder.glob("[!._]*.json")):
        raise InputError(f"{folder} holds JSON files, and no {SETTINGS} that gives their format; choose another folder")
    if declared not in (None, _DEGREES, _RADIANS):
        raise InputError(f"{path} gives the format {declared}, which davnet does not write; choose another folder")
    stored = read_json(path) if path.exists() else {}
    settings: dict[str, Any] = {"classes": [], "default": 0, "type": "object_detection", "format": _DEGREES} | stored
    classes = list(settings["classes"])
    for name in dict.fromkeys([*names] or ([] if classes else ["unassigned"])):  # labelCloud needs a default class.
        if name not in (each["name"] for each in classes):
            number = 1 + max((each["id"] for each in classes), default=-1)
            colour = bytes(round(255 * part) for part in colorsys.hsv_to_rgb(0.382 * number % 1, 0.8, 1))
            classes.append({"name": name, "id": number, "color": f"#{colour.hex()}"})
    if settings | {"classes": classes} != stored:
        write_json(path, settings | {"classes": classes})
    return declared or _DEGREES
