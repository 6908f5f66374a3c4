"""Boxes as text: one row of ``x y z dx dy dz [yaw] name`` each, then a score for detections."""

import csv
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from davnet.data.fields import as_number, is_prose, mixes_marks, numbers_columns, split_fields
from davnet.data.labels.headers import is_header
from davnet.errors import InputError
from davnet.files import atomic_write
from davnet.scan_format import Unit
from davnet.scene import Floats, checked_boxes

_TRAILING_COMMENT = re.compile(r'\s#(\s[^"]*)?$')
_STARTS_AS_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d")


class _Row(NamedTuple):
    box: list[float]
    yaw: float | None
    name: str
    score: float


def write(path: Path, boxes: Floats, names: Sequence[str], scores: Floats | None = None) -> None:
    endings = [""] * len(names) if scores is None else [f" {score:.8g}" for score in scores]
    with atomic_write(path) as file:
        for box, name, ending in zip(boxes.tolist(), names, endings, strict=True):
            file.write(f"{' '.join(f'{value:.6f}' for value in box)} {_quoted(name)}{ending}\n".encode())


def _quoted(name: str) -> str:
    """A name that might read back as another, or as more columns, goes in quotes."""
    words = name.split(" ")
    plain = all(re.fullmatch(r'[^\s"#]+', word) for word in words) and not _has_stray_number(words)
    return name if plain else '"' + name.replace('"', '""') + '"'


def parse(path: Path, lines: list[tuple[int, str]], scored: bool, unit: Unit = "m") -> tuple[Floats, list[str], Floats]:
    """Boxes (K, 7), names and scores from the ``lines`` of ``path``. Rows without a yaw get 0."""
    layout = f"expected x y z dx dy dz [yaw] name{' score' if scored else ''}"
    rows: dict[int, _Row] = {}
    unexplained = None  # A title is only a title if a header or a box follows it.
    for number, line in lines:
        try:
            if line.startswith("#"):
                is_header(line.lstrip("#"), unit)  # NumPy writes its header as a comment.
            elif not rows and numbers_columns(line):
                if line[0] in ",;\t":
                    raise ValueError("the first column is an index")
            elif row := _parse_row(_TRAILING_COMMENT.sub("", line), scored):
                rows[number], unexplained = row, None
            elif rows or not is_prose(line):
                raise ValueError("the row does not start with six numbers")
            else:
                unexplained = None if is_header(line, unit) else (number, line)
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}, row {number}: {error}; {layout}, got {line[:200]!r}") from None
    if unexplained:
        raise InputError(f"{path}, row {unexplained[0]}: {layout}, got {unexplained[1][:200]!r}")

    numbers = list(rows) or [1]
    boxes = checked_boxes([[*row.box, row.yaw or 0] for row in rows.values()], lambda i: f"{path}, row {numbers[i]}")
    short = [number for number, row in rows.items() if row.yaw is None]
    if 0 < len(short) < len(rows):
        warnings.warn(f"{path}, row {short[0]}: six numbers where other rows have seven; its yaw is 0", stacklevel=4)
    return boxes, [row.name for row in rows.values()], np.array([row.score for row in rows.values()])


def _parse_row(line: str, scored: bool) -> _Row | None:
    """None if the line does not start with six numbers."""
    for separator in (";", "\t", ",", " "):
        fields = split_fields(line, separator)
        box = [value for field in fields[:6] if (value := as_number(field)) is not None]
        if len(box) == 6:
            break
    else:
        return None

    rest = [field for field in fields[6:] if field]
    score = as_number(rest.pop()) if scored and rest else 0.0
    if score is None or not np.isfinite(score):
        raise ValueError("the last field is not a score")
    yaw = as_number(rest[0]) if rest else None
    if mixes_marks("".join(fields[:6] + rest[: yaw is not None])):
        raise ValueError("its numbers have both commas and points; save it without thousands separators")
    words = rest if yaw is None else rest[1:]
    if not words:
        raise ValueError("the class name is missing (a class that is a number needs the yaw before it)")
    name = " ".join(words)
    if yaw is None and " " in name and _STARTS_AS_NUMBER.match(name):
        raise ValueError("the yaw is not a plain number, or another separator follows it")
    if _has_stray_number(words):
        raise ValueError("there are more numbers than a box has (a name with a number in it goes in quotes)")
    if len(words) > 1 and separator != " ":
        raise ValueError("there are more columns than a box has")
    return _Row(box, yaw, name, score)


def _has_stray_number(words: list[str]) -> bool:
    return len(words) > 1 and any(as_number(word) is not None for word in words)
