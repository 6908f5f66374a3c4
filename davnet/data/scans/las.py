import warnings
from pathlib import Path

import numpy as np

from davnet.data.scans.limits import MOST_POINTS, check_claim
from davnet.scan_format import ScanFormat
from davnet.scene import Table

_COLUMNS = "x", "y", "z", "intensity", "red", "green", "blue"
_CHUNK = 1_000_000
"""Points read at a time, so that a compressed file cannot take memory by claiming more than it holds."""
_LINEAR_UNIT_KEY, _FEET = 3076, {9002: "ft", 9003: "us-ft"}


def read_las(path: Path, scan_format: ScanFormat) -> Table:
    import laspy

    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as file:
        header = file.header
        room = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
        check_claim(header.point_count, MOST_POINTS if header.are_points_compressed else max(0, room))
        names = [name for name in _COLUMNS if name in (*"xyz", *header.point_format.dimension_names)]
        chunks = [[np.array(points[name]) for name in names] for points in file.chunk_iterator(_CHUNK)]
    check_claim(header.point_count, sum(len(chunk[0]) for chunk in chunks))
    keys = [key for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys]
    unit = next((_FEET.get(key.value_offset) for key in keys if key.id == _LINEAR_UNIT_KEY), None)
    if unit and scan_format.unit == "m":
        warnings.warn(f"{path}: its header gives feet; pass --unit {unit} to convert them", stacklevel=3)
    if not chunks:
        return np.empty((0, 3))
    columns = dict(zip(names, map(np.concatenate, zip(*chunks, strict=True)), strict=True))
    # The format has room for intensity and colour whether or not they were measured.
    unused = [
        name for group in (names[3:4], names[4:]) if not any(columns[each].any() for each in group) for name in group
    ]
    return {name: column for name, column in columns.items() if name not in unused}
