"""SUSTechPOINTS' labels."""

from pathlib import Path
from typing import Any

from davnet.data.geometry import rotation
from davnet.data.labels.objects import RotatedBox, each_parsed, numbers, upright
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Floats


def read(path: Path, content: Any, scan_format: ScanFormat) -> tuple[Floats, list[str]]:
    """Boxes (K, 7) in metres with z up, and their classes, from the parsed ``content`` of ``path``."""
    objects = content["objs"] if isinstance(content, dict) else content
    return upright(path, each_parsed(path, objects, _parse), scan_format)


def _parse(entry: Any) -> RotatedBox:
    centre, sizes, angles = (numbers(entry["psr"][key]) for key in ("position", "scale", "rotation"))
    return RotatedBox(entry["obj_type"], centre, sizes, rotation(angles, "xyz"))
