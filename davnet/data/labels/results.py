"""Detections as JSON."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from davnet.data.labels import prelabels
from davnet.data.labels.objects import RotatedBox, each_parsed, upright
from davnet.errors import InputError
from davnet.files import read_json, reading, write_json
from davnet.structures.detections import Detections
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Floats, checked_boxes

_Z_UP = 0.0, 0.0, 1.0


def write(path: Path, found: Detections) -> None:
    """Write each detection's class, score and box, and any uncertainty and tilt."""
    columns = {"name": found.names, "score": found.scores.tolist(), "box": found.boxes.tolist()}
    frame: dict[str, Any] = {} if found.up == _Z_UP else {"up": found.up}
    if found.uncertainty is not None:
        columns["uncertainty"] = found.uncertainty.tolist()
    if found.tilt is not None:
        columns["rotation"], frame["tilt"] = found.rotations.tolist(), found.tilt.tolist()
    objects = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    mark = prelabels.json_mark(objects) if prelabels.lies_among_labels(path) else {}
    write_json(path, {"detections": objects} | frame | mark)


def read(path: Path) -> Detections:
    """The reverse of `write`. A file that has been corrected into labels is refused."""
    content = read_json(path)
    if not isinstance(content, dict) or "detections" not in content:
        raise InputError(f"{path}: expected the JSON that davnet predict writes, with a list of 'detections'")
    if prelabels.is_corrected_json(content):
        raise InputError(f"{path}: these detections have been corrected, and are now labels")
    rows = each_parsed(path, content["detections"], _parse)
    boxes = checked_boxes([row[0] for row in rows], lambda i: f"{path}, object {i + 1}")
    scores = np.array([row[2] for row in rows])
    found = _in_frame(path, content, Detections.from_rows(boxes, [row[1] for row in rows], scores))
    if rows and all(row[3] is not None for row in rows):
        return replace(found, uncertainty=np.array([row[3] for row in rows])[np.argsort(-scores, kind="stable")])
    return found


def read_corrected(path: Path, content: dict[str, Any], scan_format: ScanFormat) -> tuple[Floats, list[str]]:
    """As labels, for which scores do not matter."""
    rows = each_parsed(path, content.get("detections"), lambda entry: _parse({**entry, "score": 1}))
    boxes = checked_boxes([row[0] for row in rows], lambda i: f"{path}, object {i + 1}")
    found = _in_frame(path, content, Detections.from_rows(boxes, [row[1] for row in rows], np.ones(len(rows))))
    parts = zip(found.names, boxes.tolist(), found.rotations, strict=True)
    return upright(path, [RotatedBox(name, box[:3], box[3:6], axes) for name, box, axes in parts], scan_format)


def _in_frame(path: Path, content: dict[str, Any], found: Detections) -> Detections:
    with reading(path, "detections with a 'tilt' of 3 by 3 numbers and an 'up' of 3"):
        x, y, z = map(float, content.get("up", _Z_UP))
        tilt = np.array(content["tilt"], dtype=np.float64).reshape(3, 3) if "tilt" in content else None
    return replace(found, tilt=tilt, up=(x, y, z))


def _parse(entry: Any) -> tuple[Any, str, float, Any]:
    def seven(key: str) -> Any:
        return np.array(entry[key], dtype=np.float64).reshape(7)

    if not np.isfinite(score := float(entry["score"])):
        raise ValueError("the score is not finite")
    return seven("box"), str(entry["name"]), score, seven("uncertainty") if "uncertainty" in entry else None
