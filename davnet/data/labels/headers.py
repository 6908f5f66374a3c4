"""The header of a file of boxes, which may reveal that its rows follow another convention."""

import re

from davnet.data.fields import check_unit, without_units
from davnet.scan_format import Unit

_COLUMNS = (
    ("x", "cx", "center_x", "centre_x"),
    ("y", "cy", "center_y", "centre_y"),
    ("z", "cz", "center_z", "centre_z"),
    ("dx", "l", "length", "size_x"),
    ("dy", "w", "width", "size_y"),
    ("dz", "h", "height", "size_z"),
    ("yaw", "heading"),
)
_PLACES = {name: place for place, names in enumerate(_COLUMNS) for name in names}
_DEGREES = re.compile(r"[_(\[]\s*(deg|degrees|°)(?![a-z])")
_CORNER = re.compile(r"[xyz]_?(min|max)|(min|max)_?[xyz]")


def is_header(line: str, unit: Unit) -> bool:
    """Whether ``line`` names the columns. Raises ValueError if they are not those of our boxes."""
    line = line.lower()
    words = re.findall(r'[^\s,;"]+', without_units(line))
    if sum(bool(_CORNER.fullmatch(word)) for word in words) == 6:
        raise ValueError("the header gives corners, not the centre and sizes")
    places = [_PLACES.get(word) for word in words]
    if not (places[:3] == [0, 1, 2] and len(places) >= 7) and not set(range(6)) <= set(places):
        return False
    named = places[next(i for i, place in enumerate(places) if place is not None) :]  # After any "columns:".
    if any(place not in (None, found) for found, place in enumerate(named[:7])):
        raise ValueError("the header gives the columns in another order")
    if degrees := _DEGREES.search(line):
        raise ValueError(f"the header gives the unit {degrees[1]}, but yaw is in radians")
    check_unit(line, unit)
    return True
