"""The header of a file of boxes, which may reveal that its rows follow another convention."""

import re

from davnet.data.fields import check_unit, without_units
from davnet.structures.scan_format import Unit

_COLUMNS = (
    ("x", "cx", "center_x", "centre_x"),
    ("y", "cy", "center_y", "centre_y"),
    ("z", "cz", "center_z", "centre_z"),
    ("dx", "l", "length", "size_x"),
    ("dy", "w", "width", "size_y"),
    ("dz", "h", "height", "size_z"),
    ("yaw", "heading", "heading_angle", "angle", "theta", "rotation", "rot", "rot_z", "rotation_z", "rz", "r"),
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
    start = next((i + 1 for i, word in enumerate(words) if word.endswith(":")), 0)  # After any "columns:".
    named, rest = places[start:], words[start + 6 :]
    if re.match(r'"*[,;]', line) or named[:1] != [0] or any(place not in (None, i) for i, place in enumerate(named)):
        raise ValueError("the header gives the columns in another order, or an index before them")
    if 6 not in named and len([word for word in rest if word != "score"]) > 1 and rest[:2] != ["class", "name"]:
        raise ValueError(f"the header gives {rest[0]} in the place of yaw")
    if degrees := _DEGREES.search(line):
        raise ValueError(f"the header gives the unit {degrees[1]}, but yaw is in radians")
    check_unit(line, unit)
    return True
