"""The unit that a scan's file gives itself."""

from collections.abc import Callable
from pathlib import Path

from davnet.data.scans.crs import DEGREES, GEOCENTRIC, Units
from davnet.data.scans.las import las_units
from davnet.data.scans.text import TEXT_SUFFIXES, text_units
from davnet.errors import InputError
from davnet.files import reading
from davnet.structures.scan_format import METRES, ScanFormat

_UNIT_READERS: dict[str, Callable[[Path], Units]] = {
    ".las": las_units,
    ".laz": las_units,
    **dict.fromkeys(TEXT_SUFFIXES, text_units),
}
_NOT_PROJECTED = {DEGREES: "longitude and latitude in degrees", GEOCENTRIC: "geocentric coordinates, where z is not up"}

HOW_TO_PROJECT = "project it first, as with 'pdal translate IN OUT reprojection' and a UTM zone"


def header_units(path: Path) -> Units:
    """The units in a scan's header. An unreadable file gives none, so that its labels can still be scored."""
    if (reader := _UNIT_READERS.get(path.suffix.lower())) is None:
        return Units()
    try:
        with reading(path, "a scan"):
            return reader(path)
    except InputError:
        return Units()


def with_header_unit(path: Path, usual: ScanFormat) -> ScanFormat:
    """``usual``, with any unit that the header gives. Heights share that of x and y unless they have their own."""
    horizontal, vertical = units = header_units(path)
    if horizontal in _NOT_PROJECTED:
        raise InputError(
            f"{path}: its header gives {_NOT_PROJECTED[horizontal]}; {HOW_TO_PROJECT}. "
            "If the header is wrong, give the unit with --unit."
        )
    if unknown := [unit for unit in units if unit and unit not in METRES]:
        raise InputError(
            f"{path}: its header gives the unit {unknown[0]!r}, which is none of {', '.join(METRES)}; "
            "convert the scan. If the header is wrong, give the unit with --unit."
        )
    return usual.overridden(unit=horizontal).with_heights_in(vertical)
