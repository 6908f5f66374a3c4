"""Scans as text: XYZ, PTS and CSV, as scanners and spreadsheets save them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from davnet.data.fields import (
    as_number,
    check_no_error_value,
    check_unit,
    is_prose,
    mixes_marks,
    numbers_columns,
    split_fields,
    without_units,
)
from davnet.data.scans.crs import Units
from davnet.data.scans.limits import check_claim
from davnet.errors import InputError
from davnet.files import BLANK, open_text
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Floats, Table
from davnet.structures.tables import column_meaning

type _Line = tuple[int, str]

TEXT_SUFFIXES = ".xyz", ".xyzrgb", ".xyzn", ".pts", ".asc", ".csv", ".tsv", ".txt"

_FIRST_ROWS, _BLOCK = 200, 50_000
_COMMENTS = "#", "//"
_LONGEST_ROW = 10_000
_COLUMN_UNIT = re.compile(r"(?<![a-z_])([a-z]+)\s*[_(\[]\s*(m|mm|cm|ft|in)(?![a-z/])")
_USUAL_COLUMNS = {
    ".pts": ["x", "y", "z", "intensity", "red", "green", "blue"],
    ".xyzn": ["x", "y", "z", "nx", "ny", "nz"],
}


@dataclass(frozen=True)
class _Shape:
    separator: str
    width: int
    numbers: tuple[int, ...]
    """The columns that hold them."""

    @classmethod
    def of(cls, line: str) -> Self | None:
        """None unless ``line`` holds three numbers."""
        for separator in (";", "\t", " ", ",") if len(line) < _LONGEST_ROW else ():
            fields = split_fields(line, separator)
            numbers = tuple(i for i, field in enumerate(fields) if as_number(field) is not None and field[-1] != ",")
            if len(numbers) >= 3 and not (separator == " " and ", " in line):
                return cls(separator, len(fields), numbers)
        return None

    def parse(self, lines: list[str]) -> Floats:
        if self.separator != ",":
            if any(map(mixes_marks, lines)):
                raise ValueError
            lines = [line.replace(",", ".") for line in lines]
        some = self.numbers if len(self.numbers) < self.width else None
        rows = np.loadtxt(lines, delimiter=self.separator.strip(" ") or None, usecols=some, quotechar='"', ndmin=2)
        return rows.reshape(len(lines), len(self.numbers))


def read_text(path: Path, scan_format: ScanFormat) -> Table:
    """The columns by name, if a header or ``scan_format`` names them, and else as an array (N, C)."""
    with open_text(path, errors="replace") as file:  # Only a title can hold anything but ASCII.
        lines = ((number, line.strip(" \r\n")) for number, line in enumerate(file, start=1) if line.strip(BLANK))
        first = list(itertools.islice(lines, _FIRST_ROWS))
        shape, start = _first_point(path, first)
        titles = [line for _, line in first[:start]]
        counts = [int(bare) for line in titles[-1:] if (bare := line.strip(BLANK)).isdecimal()]
        check_claim(sum(counts))
        blocks = list(_blocks(path, shape, itertools.chain(first[start:], lines), counts)) if shape else []
    check_claim(sum(counts), sum(map(len, blocks)))
    if shape is None:
        return np.empty((0, 3))

    rows, names = np.concatenate(blocks), scan_format.column_names()
    if names and not max(shape.numbers) < len(names) <= shape.width:
        raise ValueError(f"it has {shape.width} columns, but --columns names {len(names)}")
    header = _header(titles, shape, scan_format)
    if names and header and _axes(names) != _axes(header):
        raise ValueError(f"its header has x, y and z in other places than --columns {scan_format.columns}")
    names = names or header or _USUAL_COLUMNS.get(path.suffix.lower(), [])
    if max(shape.numbers) < len(names) <= shape.width:
        return {names[place]: column for place, column in zip(shape.numbers, rows.T, strict=True)}
    if _starts_with_point_numbers(rows[:_BLOCK]):
        # Surveyors put either northing or easting first, and nothing in the numbers says which.
        rest = ",_" * (shape.width - shape.numbers[3] - 1)
        skipped = "_," * shape.numbers[1]
        raise ValueError(
            f"its first column numbers the rows; say which columns follow, as in --columns {skipped}x,y,z{rest}, "
            f"or {skipped}y,x,z{rest} if northing comes first (x,y,z,_{rest} if the first is x after all)"
        )
    return rows


def _starts_with_point_numbers(rows: Floats) -> bool:
    """Whether the first column numbers the points. Such numbers may have gaps, be out of order, or start again."""
    numbers = rows[:, 0]
    if rows.shape[1] < 4 or len(rows) < 4 or (numbers != numbers.round()).any():
        return False
    if (rows[:, 1:3] != rows[:, 1:3].round()).any(axis=0).all():  # A whole x would have a whole y beside it.
        return 20 * len(np.unique(numbers)) > len(rows)
    return len(rows) > 9 and bool((np.diff(numbers) > 0).all())


def text_units(path: Path) -> Units:
    """The units that the names of its columns give, as in ``x [mm]`` or ``elevation_ft``."""
    with open_text(path, errors="replace") as file:
        titles = list(itertools.takewhile(lambda line: not _Shape.of(line), itertools.islice(file, _FIRST_ROWS)))
    units = {column_meaning(name): unit for title in titles for name, unit in _COLUMN_UNIT.findall(title.lower())}
    return Units(units.get("x"), units.get("z")) if "x" in units else Units()


def read_rows(path: Path, file: Iterable[str], rows_before: int, count: int, width: int) -> Floats:
    """The next ``count`` rows of ``width`` numbers, which follow a header of the file's own."""
    lines = ((number, line.strip()) for number, line in enumerate(file, start=rows_before + 1) if line.strip())
    blocks = _blocks(path, _Shape(" ", width, tuple(range(width))), itertools.islice(lines, count), [])
    rows = np.concatenate([np.empty((0, width)), *blocks])
    check_claim(count, len(rows))
    return rows


def _first_point(path: Path, lines: list[_Line]) -> tuple[_Shape | None, int]:
    """The shape that most rows have, and which is the first of them. Only titles may come before it."""
    shapes = [None if line.lstrip('"').startswith(_COMMENTS) else _Shape.of(line) for _, line in lines]
    if len(lines) > 1 and numbers_columns(lines[0][1]):
        lines, shapes[0] = [(lines[0][0], "#"), *lines[1:]], None
    usual = Counter(each for each in reversed(shapes) if each).most_common(1)
    shape = usual[0][0] if usual else None
    start = shapes.index(shape) if shape else len(lines)
    for number, line in lines[:start]:
        bare = line.strip(BLANK)
        is_title = is_prose(bare) and (shape or bare.lower().startswith("x"))
        if not (_is_comment(path, (number, bare)) or is_title or bare.isdecimal()):
            raise _bad_row(path, (number, line), shape)
    if start == _FIRST_ROWS:
        raise ValueError(f"none of its first {start} rows is a point")
    return shape, start


def _blocks(path: Path, shape: _Shape, lines: Iterator[_Line], counts: list[int]) -> Iterator[Floats]:
    """Adds to ``counts``, if it has any, the one with which a PTS file heads each further scan."""
    total = 0
    while block := list(itertools.islice(lines, _BLOCK)):
        if counts:
            counts += [int(line) for _, line in block if line.isdecimal()]
        block = [each for each in block if not _is_comment(path, each) and not (counts and each[1].isdecimal())]
        check_claim(total := total + len(block))
        try:
            yield shape.parse([line for _, line in block]) if block else np.empty((0, len(shape.numbers)))
        except ValueError:
            raise _bad_row(path, next(each for each in block if not _fits(shape, each[1])), shape) from None


def _is_comment(path: Path, line: _Line) -> bool:
    number, text = line
    if not text.startswith(_COMMENTS):
        return False
    try:
        check_no_error_value(text)
    except ValueError as error:
        raise InputError(f"{path}, row {number}: {error}") from None
    return True


def _fits(shape: _Shape, line: str) -> bool:
    try:
        shape.parse([line])
    except ValueError:
        return False
    return True


def _bad_row(path: Path, line: _Line, shape: _Shape | None) -> InputError:
    expected = f"{len(shape.numbers)} numbers" if shape else "x y z"
    expected += ", without thousands separators" * bool(shape and shape.separator != "," and mixes_marks(line[1]))
    return InputError(f"{path}, row {line[0]}: expected {expected}, got {line[1][:200]!r}")


def _axes(names: list[str]) -> list[int]:
    return [[column_meaning(name) for name in names].index(axis) for axis in "xyz"]


def _header(titles: list[str], shape: _Shape, scan_format: ScanFormat) -> list[str] | None:
    for title in reversed(titles):
        text = without_units(re.sub(r"^(#|//)\s*|\w+:\s+", "", title)).strip(" ")
        fields = split_fields(text, shape.separator)
        for names in (fields, re.findall(r'[^\s,;"]+', text)):
            if {"x", "y", "z"} <= set(map(column_meaning, names)):
                check_unit(title, scan_format.unit)
                return names
        hints_at_axes = all(re.search(rf"\b\w?{axis}\w?\b|_{axis}\b", text.lower()) for axis in "xyz")
        heads_columns = (shape.separator != " " or hints_at_axes) and len(fields) == shape.width and all(fields[1:3])
        if heads_columns and len(shape.numbers) > 3 and not (scan_format.columns or numbers_columns(text)):
            raise ValueError(f"its header {title[:200]!r} has no x, y and z; name the columns with --columns")
    return None
