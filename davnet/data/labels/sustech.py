"""SUSTechPOINTS' labels."""

from pathlib import Path
from typing import Any

from davnet.data.geometry import rotation
from davnet.data.labels.objects import FreeBox, each_parsed, numbers, upright
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Floats


def read(path: Path, content: Any, scan_format: ScanFormat) -> tuple[Floats, list[str]]:
    objects = content["objs"] if isinstance(content, dict) else content
    return upright(path, each_parsed(path, objects, _parse), scan_format)


def _parse(entry: Any) -> FreeBox:
    centre, sizes, angles = (numbers(entry["psr"][key]) for key in ("position", "scale", "rotation"))
    return FreeBox(entry["obj_type"], centre, sizes, rotation(angles, "xyz"))
