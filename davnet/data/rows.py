"""Boxes as text: one row of ``x y z dx dy dz [yaw] name`` each, then a score for detections."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from davnet.errors import InputError
from davnet.files import PathLike, atomic_write, reading
from davnet.scene import Detections, Floats, checked_boxes

_COLUMNS = ("x", "y", "z", "dx", "dy", "dz", "yaw")
_SYNONYMS = {"cx": "x", "cy": "y", "cz": "z", "l": "dx", "w": "dy", "h": "dz"} | {
    "length": "dx",
    "width": "dy",
    "height": "dz",
    "heading": "yaw",
}


def read_labels(path: PathLike) -> tuple[Floats, list[str]]:
    """Boxes (K, 7) and their class names. Rows without a yaw get 0."""
    boxes, names, _ = _read_rows(Path(path), scored=False)
    return boxes, names


def read_detections(path: PathLike) -> Detections:
    boxes, names, scores = _read_rows(Path(path), scored=True)
    classes = tuple(dict.fromkeys(names))
    labels = np.array([classes.index(name) for name in names], dtype=np.int64)
    order = np.argsort(-scores, kind="stable")
    return Detections(boxes[order], scores[order], labels[order], classes)


def write_labels(path: PathLike, boxes: Floats, names: Sequence[str]) -> None:
    _write_rows(Path(path), boxes, map(_quoted, names))


def write_detections(path: PathLike, found: Detections) -> None:
    endings = (f"{_quoted(name)} {score:.8g}" for name, score in zip(found.names, found.scores, strict=True))
    _write_rows(Path(path), found.boxes, endings)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines, without blank ones and ``#`` comments."""
    with reading(path, "UTF-8 text"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    for number, line in enumerate(lines, start=1):
        if line.strip(' \t,;"') and not line.lstrip().startswith("#"):
            yield number, line.strip()


def _quoted(name: str) -> str:
    """A name that would read back as another, or as a number, goes in quotes."""
    plain = re.fullmatch(r'[^\s"]+( [^\s"]+)*', name)
    return name if plain else '"' + name.replace('"', '""') + '"'


def _write_rows(path: Path, boxes: Floats, endings: Iterable[str]) -> None:
    rows = zip(boxes.tolist(), endings, strict=True)
    text = "".join(f"{' '.join(f'{value:.6f}' for value in box)} {ending}\n" for box, ending in rows)
    with atomic_write(path) as file:
        file.write(text.encode())


def _read_rows(path: Path, scored: bool) -> tuple[Floats, list[str], Floats]:
    layout = f"expected x y z dx dy dz [yaw] name{' score' if scored else ''}"
    numbers: list[int] = []
    boxes, names, scores = [], [], []
    unexplained = None  # A title is only a title if a header or a box follows it.
    for number, line in read_lines(path):
        try:
            box, rest = _split_row(line)
            if box:
                box, name, score = _finish_row(box, rest, scored)
                numbers.append(number)
                boxes.append(box)
                names.append(name)
                scores.append(score)
                unexplained = None
            elif boxes or not _is_prose(rest):
                raise ValueError("the row does not start with six numbers")
            else:
                unexplained = None if _is_header(rest) else (number, line)
        except ValueError as error:
            raise InputError(f"{path}, row {number}: {error}; {layout}, got {line[:200]!r}") from None
    if unexplained:
        raise InputError(f"{path}, row {unexplained[0]}: {layout}, got {unexplained[1][:200]!r}")
    return (
        checked_boxes(boxes, lambda row: f"{path}, row {numbers[row] if numbers else 1}"),
        names,
        np.array(scores),
    )


def _split_row(line: str) -> tuple[list[float], list[str]]:
    """The first six numbers and the other fields; or no numbers, and the line's words."""
    for separator in (";", "\t", ",", " "):
        if separator not in line:
            continue
        spaced = line.replace("\t", " ") if separator == " " else line
        fields = [field.strip() for field in next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))]
        while fields and not fields[-1]:
            fields.pop()
        box = [value for field in fields[:6] if (value := _number(field)) is not None]
        if len(box) == 6:
            return box, fields[6:]
    return [], re.findall(r'[^\s,;"]+', line)


def _finish_row(box: list[float], rest: list[str], scored: bool) -> tuple[list[float], str, float]:
    score = _number(rest.pop()) if scored and rest else 0.0
    if score is None or not np.isfinite(score):
        raise ValueError("the last field is not a score")
    yaw = _number(rest[0]) if rest else None
    words = rest if yaw is None else rest[1:]
    if not words or not words[0]:
        raise ValueError("the class name is missing (a class that is a number needs the yaw before it)")
    if len(words) > 1 and any(re.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", word) for word in words):
        raise ValueError("there are more numbers than a box has")
    return [*box, yaw or 0.0], " ".join(words), score


def _number(field: str) -> float | None:
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return None


def _is_prose(words: list[str]) -> bool:
    """Tells a title or header from a damaged row, which must never be skipped."""
    numeric = [_number(word) is not None for word in words]
    return not numeric[0] and sum(numeric) < 4


def _is_header(words: list[str]) -> bool:
    columns = [_SYNONYMS.get(word.lower(), word.lower()) for word in words if not word.startswith(("(", "["))]
    if len(columns) < 7 or not set(_COLUMNS[:3]) <= set(columns):
        return False
    if any(column in _COLUMNS and _COLUMNS.index(column) != place for place, column in enumerate(columns)):
        raise ValueError("the header gives the columns in another order")
    return True
