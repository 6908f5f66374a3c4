"""Detections as JSON."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from davnet.data.labels.objects import each_parsed
from davnet.errors import InputError
from davnet.files import read_json, write_json
from davnet.scene import Detections, checked_boxes


def write(path: Path, found: Detections) -> None:
    columns = {"name": found.names, "score": found.scores.tolist(), "box": found.boxes.tolist()}
    if found.uncertainty is not None:
        columns["uncertainty"] = found.uncertainty.tolist()
    write_json(
        path, {"detections": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
    )


def read(path: Path) -> Detections:
    content = read_json(path)
    if not isinstance(content, dict) or "detections" not in content:
        raise InputError(f"{path}: expected the JSON that davnet predict writes, with a list of 'detections'")
    rows = each_parsed(path, content["detections"], _parse)
    boxes = checked_boxes([row[0] for row in rows], lambda i: f"{path}, object {i + 1}")
    scores = np.array([row[2] for row in rows])
    found = Detections.from_rows(boxes, [row[1] for row in rows], scores)
    if rows and all(row[3] is not None for row in rows):
        return replace(found, uncertainty=np.array([row[3] for row in rows])[np.argsort(-scores, kind="stable")])
    return found


def _parse(entry: Any) -> tuple[Any, str, float, Any]:
    def seven(key: str) -> Any:
        return np.array(entry[key], dtype=np.float64).reshape(7)

    if not np.isfinite(score := float(entry["score"])):
        raise ValueError("the score is not finite")
    return seven("box"), str(entry["name"]), score, seven("uncertainty") if "uncertainty" in entry else None
