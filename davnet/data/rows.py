"""Boxes as text: one row of ``x y z dx dy dz [yaw] name`` each, then a score for detections."""

import csv
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from davnet.data.headers import is_header
from davnet.errors import InputError
from davnet.files import PathLike, atomic_write, read_lines
from davnet.scene import Detections, Floats, checked_boxes

_TRAILING_COMMENT = re.compile(r'\s#(\s[^"]*)?$')
_STARTS_AS_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d")


class _Row(NamedTuple):
    box: list[float]
    yaw: float | None
    name: str
    score: float


def read_labels(path: PathLike) -> tuple[Floats, list[str]]:
    """Boxes (K, 7) and their class names. Rows without a yaw get 0."""
    boxes, names, _ = _read_rows(Path(path), scored=False)
    return boxes, names


def read_detections(path: PathLike) -> Detections:
    return Detections.from_rows(*_read_rows(Path(path), scored=True))


def write_labels(path: PathLike, boxes: Floats, names: Sequence[str]) -> None:
    _write_rows(Path(path), boxes, map(_quoted, names))


def write_detections(path: PathLike, found: Detections) -> None:
    endings = (f"{_quoted(name)} {score:.8g}" for name, score in zip(found.names, found.scores, strict=True))
    _write_rows(Path(path), found.boxes, endings)


def _quoted(name: str) -> str:
    """A name that might read back as another, or as more columns, goes in quotes."""
    words = name.split(" ")
    plain = all(re.fullmatch(r'[^\s"#]+', word) for word in words) and not _has_stray_number(words)
    return name if plain else '"' + name.replace('"', '""') + '"'


def _write_rows(path: Path, boxes: Floats, endings: Iterable[str]) -> None:
    rows = zip(boxes.tolist(), endings, strict=True)
    text = "".join(f"{' '.join(f'{value:.6f}' for value in box)} {ending}\n" for box, ending in rows)
    with atomic_write(path) as file:
        file.write(text.encode())


def _read_rows(path: Path, scored: bool) -> tuple[Floats, list[str], Floats]:
    layout = f"expected x y z dx dy dz [yaw] name{' score' if scored else ''}"
    rows: dict[int, _Row] = {}
    unexplained = None  # A title is only a title if a header or a box follows it.
    for number, line in read_lines(path):
        try:
            if line.startswith("#"):
                is_header(line.lstrip("#"))  # NumPy writes its header as a comment.
            elif row := _parse_row(_TRAILING_COMMENT.sub("", line), scored):
                rows[number], unexplained = row, None
            elif rows or not _is_prose(line):
                raise ValueError("the row does not start with six numbers")
            else:
                unexplained = None if is_header(line) else (number, line)
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}, row {number}: {error}; {layout}, got {line[:200]!r}") from None
    if unexplained:
        raise InputError(f"{path}, row {unexplained[0]}: {layout}, got {unexplained[1][:200]!r}")

    numbers = list(rows) or [1]
    boxes = checked_boxes([[*row.box, row.yaw or 0] for row in rows.values()], lambda i: f"{path}, row {numbers[i]}")
    short = [number for number, row in rows.items() if row.yaw is None]
    if 0 < len(short) < len(rows):
        warnings.warn(f"{path}, row {short[0]}: six numbers where other rows have seven; its yaw is 0", stacklevel=3)
    return boxes, [row.name for row in rows.values()], np.array([row.score for row in rows.values()])


def _parse_row(line: str, scored: bool) -> _Row | None:
    """None if the line does not start with six numbers."""
    for separator in (";", "\t", ",", " "):
        spaced = line.replace("\t", " ") if separator == " " else line
        fields = [field.strip() for field in next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))]
        box = [value for field in fields[:6] if (value := _number(field)) is not None]
        if len(box) == 6:
            break
    else:
        return None

    rest = [field for field in fields[6:] if field]
    score = _number(rest.pop()) if scored and rest else 0.0
    if score is None or not np.isfinite(score):
        raise ValueError("the last field is not a score")
    yaw = _number(rest[0]) if rest else None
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
    return len(words) > 1 and any(_number(word) is not None for word in words)


def _number(field: str) -> float | None:
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return None


def _is_prose(line: str) -> bool:
    """Tells a title or header from a damaged row, which must never be skipped."""
    numeric = [_number(word) is not None for word in re.findall(r'[^\s,;"]+', line)]
    return sum(numeric) < 4 and (not numeric[0] or 2 * sum(numeric) < len(numeric))
