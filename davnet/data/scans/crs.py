"""The units of a coordinate reference system, from GeoTIFF keys or well-known text (WKT)."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple

from davnet.structures.scan_format import METRES


class Units(NamedTuple):
    """Each is a `Unit`, the name of a unit that we cannot convert, or None if the file does not say."""

    horizontal: str | None = None
    vertical: str | None = None


DEGREES, GEOCENTRIC = "degrees", "geocentric"
"""In the place of a horizontal unit, for coordinates that are not on a level plane."""

_MODEL_KEY, _PROJECTED_KEY, _LINEAR_UNIT_KEY, _VERTICAL_KEY, _VERTICAL_UNIT_KEY = 1024, 3072, 3076, 4096, 4099
_UNPROJECTED_MODELS = {2: DEGREES, 3: GEOCENTRIC}
_UNIT_CODES = {1025: "mm", 1033: "cm", 9001: "m", 9002: "ft", 9003: "us-ft"}
_EPSG_CODES = range(1024, 32767)
_DATUM_CODES = range(5000, 5107)
"""The first GeoTIFF named vertical systems by their datum, which has no unit."""

_TOKEN = re.compile(r'"(?:[^"]|"")*"|[\[\]()]|[^\s,"\[\]()]+')
_HORIZONTAL_NODES = {"PROJCS", "PROJCRS", "PROJECTEDCRS", "LOCAL_CS", "ENGCRS", "ENGINEERINGCRS", "DERIVEDPROJCRS"}
_GEODETIC_NODES = {"GEOGCS", "GEOGCRS", "GEOGRAPHICCRS", "GEOCCS", "GEODCRS", "GEODETICCRS"}
_VERTICAL_NODES = {"VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS"}


def geo_key_units(keys: Mapping[int, int]) -> Units:
    """The units in GeoTIFF keys. One that a key states overrules that of the system which another names."""
    horizontal = _coded_unit(keys.get(_LINEAR_UNIT_KEY, 0)) or _system_unit(keys.get(_PROJECTED_KEY, 0))
    vertical = _coded_unit(keys.get(_VERTICAL_UNIT_KEY, 0))
    if vertical is None and (system := keys.get(_VERTICAL_KEY, 0)) not in _DATUM_CODES:
        vertical = _system_unit(system)
    if keys.get(_PROJECTED_KEY, 0) not in _EPSG_CODES:
        horizontal = _UNPROJECTED_MODELS.get(keys.get(_MODEL_KEY, 0), horizontal)
    return Units(horizontal, vertical)


def _coded_unit(code: int) -> str | None:
    return _UNIT_CODES.get(code, f"EPSG unit {code}") if code in _EPSG_CODES else None


def _system_unit(code: int) -> str | None:
    return _systems_not_in_metres().get(code, "m") if code in _EPSG_CODES else None


@functools.cache
def _systems_not_in_metres() -> dict[int, str]:
    """Units by EPSG code, from a table of 4 KB, since pyproj takes 34 MB."""
    table = (resources.files("davnet.data.scans") / "epsg_units.txt").read_text(encoding="utf-8")
    rows = [line.split(":") for line in table.splitlines() if not line.startswith("#")]
    runs = [(unit, run.split("-")) for unit, codes in rows for run in codes.split()]
    return {code: unit for unit, ends in runs for code in range(int(ends[0]), int(ends[-1]) + 1)}


@dataclass
class _Node:
    keyword: str
    values: list[str] = field(default_factory=list)
    children: list["_Node"] = field(default_factory=list)

    def named(self, *keywords: str) -> list["_Node"]:
        return [child for child in self.children if child.keyword in keywords]


def wkt_units(text: str) -> Units:
    """The units in WKT of either version, or in ESRI's dialect."""
    nodes = list(_nodes(text))
    plane = next((node for node in nodes if node.keyword in _HORIZONTAL_NODES | _GEODETIC_NODES), _Node(""))
    height = next((node for node in nodes if node.keyword in _VERTICAL_NODES), _Node(""))
    units = _axis_units(plane)
    vertical = next(iter(_axis_units(height) + units[2:]), None)
    if plane.keyword in _GEODETIC_NODES:
        cartesian = plane.keyword == "GEOCCS" or any("cartesian" in cs.values for cs in plane.named("CS"))
        return Units(GEOCENTRIC if cartesian else DEGREES, vertical)
    return Units(next(iter(units), None), vertical)


def _nodes(text: str) -> Iterator[_Node]:
    """In the order that they open. Each has all its content only once the text is used up."""
    open_nodes = [_Node("")]
    for token in _TOKEN.findall(text):
        node = open_nodes[-1]
        if token in "[(" and node.values:
            node.children.append(child := _Node(node.values.pop().upper()))
            open_nodes.append(child)
            yield child
        elif token in "])" and len(open_nodes) > 1:
            open_nodes.pop()
        else:
            node.values.append(token.strip('"').lower())


def _axis_units(system: _Node) -> list[str]:
    """One for all axes, or one for each. The units of its projection's parameters lie deeper, and do not count."""
    holders = [system, *system.named("AXIS")]
    units = [unit for holder in holders for unit in holder.named("UNIT", "LENGTHUNIT", "ANGLEUNIT")]
    if known := [_measured_unit(*unit.values[:2]) for unit in units if len(unit.values) > 1]:
        return known
    codes = [each.values[1] for each in system.named("AUTHORITY", "ID") if each.values[:-1] == ["epsg"]]
    return [unit for code in codes if code.isdecimal() and (unit := _system_unit(int(code)))]


def _measured_unit(name: str, metres: str) -> str:
    length = float(metres)
    if length == 1 and re.search("foot|feet|ft", name):  # Some writers leave the factor at 1.
        return "us-ft" if re.search("us|survey", name) else "ft"
    nearest = min(METRES, key=lambda unit: abs(METRES[unit] - length))
    return nearest if math.isclose(METRES[nearest], length, rel_tol=1e-4) else name
