"""The arrays, tensors and data frames that users hold, as NumPy columns."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.errors import InputError
from davnet.structures.features import PointFeature, feature_key

type _Floats = NDArray[np.float64]
type _Columns = tuple[_Floats, _Floats | None, _Floats | None]
"""Coordinates, colour and intensity."""

_OTHER_NAMES = {
    "x": ("easting", "east"),
    "y": ("northing", "north"),
    "z": ("elevation", "height", "altitude"),
    "red": ("r", "rf", "diffuse_red"),
    "green": ("g", "gf", "diffuse_green"),
    "blue": ("b", "bf", "diffuse_blue"),
    "intensity": ("i", "scalar_intensity", "reflectance", "reflectivity"),
}
_MEANINGS = {other: name for name, others in _OTHER_NAMES.items() for other in others}
_NUMBERED_COLUMN = re.compile(r"(column_|f)?\d+")
"""What pandas, polars and Arrow call a column that was given no name."""
_MOST_IMAGE_CHANNELS, _FEWEST_IMAGE_ROWS, _WIDEST_ASPECT = 16, 4, 256
"""Of an organised scan. A 16-beam LiDAR's has 16 rows of up to 3,600 points."""


def as_floats(array: Any, source: str) -> _Floats:
    """``array`` as float64. Masked entries become NaN. A tensor may be on any device, and may require grad."""
    try:
        if hasattr(array, "detach"):
            array = array.detach().cpu().double()
        elif isinstance(array, np.ma.MaskedArray):
            array = array.astype(np.float64).filled(np.nan)
        elif isinstance(array, list | tuple) and _holds_tensors(array):
            array = [as_floats(each, source) for each in array]
        return np.asarray(array).astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: expected an array of numbers: {error}") from error


def _holds_tensors(items: Sequence[Any]) -> bool:
    """Whether it holds tensors or masked arrays. Only the first row is searched, since a list of points can be long."""
    first = items[0] if items else None
    entries = first if isinstance(first, list | tuple) else items[:8]
    return any(hasattr(each, "detach") or isinstance(each, np.ma.MaskedArray) for each in entries)


def full_scale(brightest: float) -> int:
    """The value of white, for colour whose depth is not stated."""
    return 1 if brightest <= 1 else 255 if brightest <= 255 else 65535


def column_meaning(name: str) -> str:
    """Our name for a column, such as ``x`` for ``Easting``. An unknown name is only put in lower case."""
    return _MEANINGS.get(name.lower(), name.lower())


def point_columns(table: Any, source: str, names: Sequence[str] | None = None, count: int | None = None) -> _Columns:
    """Coordinates (N, 3), and colour (N, 3) and intensity (N,) if the table has them.

    ``names``, or just their ``count``, describe the columns of a table that does not name its own.
    """
    if (named := _own_columns(table, source, bool(names))) is not None:
        return _by_name(named, source)
    rows = _point_rows(as_floats(table, source), source, count)
    if names and len(rows):
        if rows.shape[1] != len(names):
            raise InputError(f"{source}: it has {rows.shape[1]} columns, but --columns names {len(names)}")
        return _by_name(dict(zip(names, rows.T, strict=True)), source)
    return rows[:, :3], rows[:, 3:] if rows.shape[1] == 6 else None, rows[:, 3] if rows.shape[1] == 4 else None


def feature_columns(
    table: Any,
    source: str,
    names: Sequence[str] | None,
    count: int | None,
    features: Sequence[PointFeature],
    points: int,
) -> dict[str, _Floats]:
    """Each feature's values, (points,) or (points, 3), by its name. The other arguments are as in `point_columns`."""
    if not features or not points:
        return {}
    columns = _own_columns(table, source, bool(names))
    if columns is None and names:
        columns = dict(zip(names, _point_rows(as_floats(table, source), source, count).T, strict=True))
    return {feature.name: _feature_values(columns or {}, source, feature, points) for feature in features}


def _feature_values(table: Mapping[Any, Any], source: str, feature: PointFeature, points: int) -> _Floats:
    keys = {feature_key(str(key)): key for key in table}
    found = next((group for group in feature.spellings() if keys.keys() >= set(group)), None)
    if found is None:
        held = f"has only {', '.join(map(str, table))}" if table else "does not name its columns (--columns can)"
        wanted = " or ".join(",".join(group) for group in feature.spellings()[:3])
        raise InputError(f"{source}: the feature {feature.name!r} is read from {wanted}, but the scan {held}")
    parts = [as_floats(table[keys[name]], f"{source}, column {name}") for name in found]
    whole_vector = feature.kind == "vector" and len(found) == 1
    for name, part in zip(found, parts, strict=True):
        if part.size != points * (3 if whole_vector else 1) or (whole_vector and part.shape[-1] != 3):
            raise InputError(
                f"{source}: the {feature.kind} feature {feature.name!r} does not fit the column {name}, which has "
                f"shape {part.shape} for {points} points"
            )
    if feature.kind == "scalar":
        return parts[0].reshape(-1)
    vectors = np.column_stack([part.reshape(points, -1) for part in parts])
    return np.pad(vectors, [(0, 0), (0, 3 - vectors.shape[1])])


def _own_columns(table: Any, source: str, names_given: bool) -> Mapping[Any, Any] | None:
    """The table's columns by name, or None if they are known only by position."""
    if isinstance(table, Mapping):
        return table
    if isinstance(table, np.ndarray):
        return {name: table[name] for name in table.dtype.names} if table.dtype.names else None
    labels = list(getattr(table, "column_names", getattr(table, "columns", ())))  # A data frame of any library.
    axes = {"x", "y", "z"} & {column_meaning(str(label).strip()) for label in labels}
    numbered = all(_NUMBERED_COLUMN.fullmatch(str(label)) for label in labels)
    if len(axes) < 3 and (names_given or numbered or len(labels) == 3):
        return None
    if len(axes) < 3:
        raise InputError(f"{source}: it has {', '.join(map(str, labels))}; say which are x, y and z with --columns")
    return {label: table[label] for label in labels}


def _point_rows(rows: _Floats, source: str, count: int | None) -> _Floats:
    shape = rows.shape
    if rows.size == 0:
        return np.empty((0, 3))
    if rows.ndim == 1:
        if count is None or len(rows) % count:
            cure = f"that is not rows of {count}" if count else "give its columns with --columns, as in x,y,z,intensity"
            raise InputError(f"{source}: expected one row of x y z for each point, got shape {shape}; {cure}")
        return rows.reshape(-1, count)
    if rows.ndim == 3 and 3 <= shape[2] <= _MOST_IMAGE_CHANNELS:
        if shape[0] > 1 and (shape[0] < _FEWEST_IMAGE_ROWS or shape[1] > _WIDEST_ASPECT * shape[0]):
            raise InputError(
                f"{source}: shape {shape} looks like a batch of scans; pass them one at a time, "
                f"or reshape it to (-1, {shape[2]}) if it is one scan"
            )
        return rows.reshape(-1, shape[2])
    if rows.ndim != 2 or shape[1] < 3:
        raise InputError(f"{source}: expected x y z along the last axis, of (N, 3) or (H, W, 3), got shape {shape}")
    if shape[0] <= 6 and shape[1] > 64:
        raise InputError(f"{source}: shape {shape} has a column for each point; transpose it")
    return rows


def _by_name(table: Mapping[Any, Any], source: str) -> _Columns:
    keys = {str(key).strip().lower(): key for key in table}
    keys = {column_meaning(name): key for name, key in keys.items()} | keys
    columns = {name: as_floats(table[keys[name]], source).reshape(-1) for name in _OTHER_NAMES if name in keys}
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{source}: its columns {', '.join(columns)} differ in length")

    def stacked(*names: str) -> _Floats | None:
        return np.column_stack([columns[name] for name in names]) if columns.keys() >= set(names) else None

    if (xyz := stacked("x", "y", "z")) is None:
        raise InputError(f"{source}: expected columns x, y and z, but it has {', '.join(map(str, table))}")
    return xyz, stacked("red", "green", "blue"), columns.get("intensity")
