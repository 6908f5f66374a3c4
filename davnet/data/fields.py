"""Rows of text, as people and spreadsheets save them."""

import csv
import re

from davnet.files import BLANK
from davnet.structures.scan_format import Unit

_LENGTH = r"(?<![a-z])(?:[dc]?[xyz]|[lwh]|easting|northing|elevation|length|width|height)"
_UNITS = "m|mm|cm|ft|in"
_UNIT = re.compile(rf"{_LENGTH}\s*[_(\[]\s*({_UNITS})(?![a-z])", re.IGNORECASE)
_ENGLISH_ERRORS = "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!"
_ERROR_VALUE = re.compile(r"#[¡¿]?[^\W\da-z][^\sa-z]*[!?]|#N[/.]?[ADVB]\.?|Err:\d+")
"""Matches the English errors, their translations, and LibreOffice's own."""
_FIELDS = re.compile(r'[^\s,;"]+')


def split_fields(line: str, separator: str) -> list[str]:
    """The stripped fields of one row, which may be quoted. A space as ``separator`` also matches tabs."""
    spaced = line.replace("\t", " ").strip() if separator == " " else line
    return [field.strip() for field in next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))]


def as_number(field: str) -> float | None:
    """The field's value, with either decimal mark, or None if it is no number."""
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return None


def check_no_error_value(line: str) -> None:
    """Raises ValueError if a spreadsheet left an error in a cell. Most start with #, as a comment does."""
    if "#" not in line and "Err:" not in line:
        return
    fields = _FIELDS.findall(line)
    errors = [field for field in fields if _ERROR_VALUE.fullmatch(field)]
    if line.startswith("#"):
        errors = fields[:1] if _starts_with_error(fields) else []
    if errors:
        raise ValueError(f"{errors[0]} is a spreadsheet's error, where a value should be")


def _starts_with_error(fields: list[str]) -> bool:
    """Tells a row from a comment, which may mention an error, or start as ``#TODO!`` or ``######`` do."""
    first, *rest = fields
    has_cells = len(rest) >= 5 and all(as_number(each) is not None or each[0] == "#" for each in rest[:5])
    if re.fullmatch("#{4,}", first):  # A cell that is too narrow for its number.
        return has_cells
    return first in _ENGLISH_ERRORS or (has_cells and bool(_ERROR_VALUE.fullmatch(first)))


def mixes_marks(numbers: str) -> bool:
    """Whether the row has both commas and points, in which case a comma is no decimal mark."""
    return "," in numbers and "." in numbers


def numbers_columns(line: str) -> bool:
    """Whether it is the header that pandas gives columns without names."""
    fields = re.split(r"[,;\t]", line.strip(BLANK))
    return len(fields) >= 3 and fields == [str(i) for i in range(len(fields))]


def is_prose(line: str) -> bool:
    """Whether ``line`` is a title or header rather than a damaged row, which must never be skipped."""
    numeric = [as_number(word) is not None for word in _FIELDS.findall(line)]
    return sum(numeric) < 4 and (not numeric[0] or 2 * sum(numeric) < len(numeric))


def without_units(header: str) -> str:
    """``header`` without brackets and unit suffixes, such as ``[mm]`` or ``_deg``."""
    return re.sub(rf"\([^()]*\)|\[[^\[\]]*\]|_({_UNITS}|rad|deg|degrees)\b", " ", header)


def check_unit(header: str, unit: Unit) -> None:
    """Raises ValueError if ``header`` gives lengths in another unit."""
    if (found := _UNIT.search(header)) and (given := found[1].lower()) != unit.removeprefix("us-"):
        raise ValueError(f"the header gives the unit {given}, but it is being read in {unit} (pass --unit {given})")
