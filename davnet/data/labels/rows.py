"""Boxes as text: one row of ``x y z dx dy dz [yaw] name`` each, then a score for detections."""

import csv
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from davnet.data.fields import as_number, check_no_error_value, is_prose, mixes_marks, numbers_columns, split_fields
from davnet.data.labels import prelabels
from davnet.data.labels.headers import is_header
from davnet.data.origin import LabelFile
from davnet.errors import InputError
from davnet.files import atomic_write, read_lines
from davnet.structures.detections import Detections
from davnet.structures.names import class_key
from davnet.structures.scan_format import Unit
from davnet.structures.scene import Floats, checked_boxes

type Lines = list[tuple[int, str]]
"""Each with its number."""

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_TRAILING_COMMENT = re.compile(r'\s#(\s[^"]*)?$')
_STARTS_AS_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d")
# A formula, a sign or a word for "no value".
_MEANT_AS_YAW = re.compile(
    r"[\W_]+|[-+=(\N{MINUS SIGN}].*|.*π.*|((np|numpy|math)\.|m_)?(pi|tau)([-+*/(].*)?|(np|numpy|math)\..*"
    r"|n[/.]?a\.?|none|null|nil|tbd|todo",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    box: list[float]
    yaw: float | None
    words: list[str]
    """Of the name."""
    score: float


def write_labels(path: Path, boxes: Floats, names: Sequence[str]) -> None:
    """Write a row for each of ``boxes`` (K, 7), as they are, with its class."""
    _write(path, _formatted(path, boxes, names, [[]] * len(names)))


def write_detections(path: Path, found: Detections) -> None:
    """Write a row for each detection, ending in its score. Among labels, the file is marked as uncorrected."""
    if found.tilt is not None and len(found):
        warnings.warn(
            f"{path}: the scan leans, and so do its boxes, which rows cannot hold; write JSON (a .json file, or "
            "--format json) to keep each box's rotation",
            stacklevel=3,
        )
    rows = _formatted(path, found.boxes, found.names, [[f"{score:.8g}"] for score in found.scores])
    _write(path, [prelabels.row_mark(rows), *rows] if prelabels.lies_among_labels(path) else rows)


def read_labels(path: Path, lines: Lines, unit: Unit) -> LabelFile:
    """From the ``lines`` of ``path``, in the file's own frame. Rows without a yaw get 0."""
    if prelabels.are_corrected_rows([line for _, line in lines]):
        lines = [(number, prelabels.without_score(line)) for number, line in lines]
    return _parse(path, lines, False, unit)[0]


def read_detections(path: Path) -> Detections:
    """The reverse of `write_detections`. A file that has been corrected into labels is refused."""
    lines = read_lines(path)
    texts = [line for _, line in lines]
    if prelabels.has_row_mark(texts) and prelabels.are_corrected_rows(texts):
        raise InputError(f"{path}: these detections have been corrected, and are now labels")
    found, scores = _parse(path, lines, True, "m")
    return Detections.from_rows(found.boxes, found.names, scores)


def _formatted(path: Path, boxes: Floats, names: Sequence[str], endings: Sequence[list[str]]) -> list[str]:
    separator = _SEPARATORS.get(path.suffix.lower(), " ")
    return [
        separator.join([*(f"{value:.6f}" for value in box), _quoted(name), *ending])
        for box, name, ending in zip(boxes.tolist(), names, endings, strict=True)
    ]


def _write(path: Path, lines: list[str]) -> None:
    with atomic_write(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def _quoted(name: str) -> str:
    """A name that might read back as another, or as more columns, goes in quotes."""
    words = name.split(" ")
    plain = all(re.fullmatch(r'[^\s"#,]+', word) for word in words) and not _has_stray_number(words)
    return name if plain else '"' + name.replace('"', '""') + '"'


def _parse(path: Path, lines: Lines, scored: bool, unit: Unit) -> tuple[LabelFile, Floats]:
    """The boxes, and their scores."""
    layout = f"expected x y z dx dy dz [yaw] name{' score' if scored else ''}"
    rows: dict[int, _Row] = {}
    unexplained = None  # A title is only a title if a header or a box follows it.
    for number, line in lines:
        try:
            content = line if line.startswith("#") else _TRAILING_COMMENT.sub("", line)
            check_no_error_value(content)
            if line.startswith("#"):
                is_header(line.lstrip("#"), unit)  # NumPy writes its header as a comment.
            elif not rows and numbers_columns(line):
                if line[0] in ",;\t":
                    raise ValueError("the first column is an index")
            elif row := _parse_row(content, scored):
                rows[number], unexplained = row, None
            elif rows or not is_prose(line):
                raise ValueError("the row does not start with six numbers")
            else:
                unexplained = None if is_header(line, unit) else (number, line)
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}, row {number}: {error}; {layout}, got {line[:200]!r}") from None
    if unexplained:
        raise InputError(f"{path}, row {unexplained[0]}: {layout}, got {unexplained[1][:200]!r}")

    numbers = list(rows)
    _check_short_rows(path, rows)
    boxes = checked_boxes(
        [[*row.box, row.yaw or 0] for row in rows.values()], lambda i: f"{path}, row {(numbers or [1])[i]}"
    )
    labels = LabelFile(path, boxes, [" ".join(row.words) for row in rows.values()], numbers)
    return labels, np.array([row.score for row in rows.values()])


def _check_short_rows(path: Path, rows: dict[int, _Row]) -> None:
    """Among rows that have a yaw, a word in its place must not pass for the start of a name."""
    short = [number for number, row in rows.items() if row.yaw is None]
    if not 0 < len(short) < len(rows):
        return
    known = {class_key(" ".join(row.words)) for row in rows.values() if row.yaw is not None}
    for number in short:
        if len(words := rows[number].words) > 1 and class_key(" ".join(words)) not in known:
            raise InputError(
                f"{path}, row {number}: other rows have a yaw, and this one has {words[0]!r} in its place; give it "
                "as a plain number, in radians"
            )
    warnings.warn(f"{path}, row {short[0]}: six numbers where other rows have seven; its yaw is 0", stacklevel=4)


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
    if yaw is None and len(words) > 1 and _MEANT_AS_YAW.fullmatch(words[0]):
        raise ValueError(f"the yaw is not a plain number in radians, but {words[0]!r}")
    if _has_stray_number(words):
        raise ValueError(
            "there are more numbers than a box has (labels have no score, and a name with a number goes in quotes)"
        )
    if len(words) > 1 and separator != " ":
        raise ValueError("there are more columns than a box has")
    return _Row(box, yaw, words, score)


def _has_stray_number(words: list[str]) -> bool:
    return len(words) > 1 and any(as_number(word) is not None for word in words)
