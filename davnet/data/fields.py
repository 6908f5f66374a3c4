"""Rows of text, as people and spreadsheets save them."""

import csv
import re

from davnet.files import BLANK
from davnet.scan_format import Unit

_LENGTH = r"(?<![a-z])(?:[dc]?[xyz]|[lwh]|easting|northing|elevation|length|width|height)"
_UNITS = "m|mm|cm|ft|in"
_UNIT = re.compile(rf"{_LENGTH}\s*[_(\[]\s*({_UNITS})(?![a-z])", re.IGNORECASE)


def split_fields(line: str, separator: str) -> list[str]:
    spaced = line.replace("\t", " ").strip() if separator == " " else line
    return [field.strip() for field in next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))]


def as_number(field: str) -> float | None:
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return None


def mixes_marks(numbers: str) -> bool:
    """With both in one row, a comma is no decimal mark."""
    return "," in numbers and "." in numbers


def numbers_columns(line: str) -> bool:
    """Whether it is the header that pandas gives columns without names."""
    fields = re.split(r"[,;\t]", line.strip(BLANK))
    return len(fields) >= 3 and fields == [str(i) for i in range(len(fields))]


def is_prose(line: str) -> bool:
    """Tells a title or header from a damaged row, which must never be skipped."""
    numeric = [as_number(word) is not None for word in re.findall(r'[^\s,;"]+', line)]
    return sum(numeric) < 4 and (not numeric[0] or 2 * sum(numeric) < len(numeric))


def without_units(header: str) -> str:
    return re.sub(rf"\([^()]*\)|\[[^\[\]]*\]|_({_UNITS}|rad|deg|degrees)\b", " ", header)


def check_unit(header: str, unit: Unit) -> None:
    """Raises ValueError if ``header`` gives lengths in another unit."""
    if (found := _UNIT.search(header)) and (given := found[1].lower()) != unit.removeprefix("us-"):
        raise ValueError(f"the header gives the unit {given}, but it is being read in {unit} (pass --unit {given})")
