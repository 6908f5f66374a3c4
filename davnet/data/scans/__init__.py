"""Reading point clouds. Each reader gives a table, whose columns have names or else are known by their place."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from davnet.data.scans.arrays import read_bin, read_mat, read_npy, read_npz
from davnet.data.scans.coordinates import check_coordinates
from davnet.data.scans.depth import read_depth_frame
from davnet.data.scans.e57 import read_e57
from davnet.data.scans.headers import header_units, with_header_unit
from davnet.data.scans.las import read_las
from davnet.data.scans.limits import check_bytes
from davnet.data.scans.pcd import read_pcd
from davnet.data.scans.ply import read_ply
from davnet.data.scans.returns import without_missing_returns
from davnet.data.scans.text import TEXT_SUFFIXES, read_text
from davnet.errors import InputError
from davnet.files import as_path, reading
from davnet.structures.features import PointFeature, as_features
from davnet.structures.scan_format import METRES, STANDARD, Axis, ScanFormat, Unit
from davnet.structures.scene import PointCloud, Scan, Scene, Table

type _Reader = Callable[[Path, ScanFormat], Table]

READERS: dict[str, _Reader] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
    ".e57": read_e57,
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    ".bin": read_bin,
    **dict.fromkeys(TEXT_SUFFIXES, read_text),
}
"""The files in a folder that count as scans. A PNG is one only if it is asked for by name."""
_SELECTIVE_READERS = {".las": read_las, ".laz": read_las, ".npz": read_npz}
"""These skip the columns that they are not asked for."""


@dataclass(frozen=True, eq=False)
class FormattedScan:
    """A scan that is converted from ``scan_format`` as it is read, and so is never converted again."""

    scan: Scan
    scan_format: ScanFormat

    def __call__(self) -> PointCloud:
        return read_points(self.scan, self.scan_format)


def format_of(
    scan: Scan, usual: ScanFormat, *, unit: Unit | None = None, up: Axis | None = None, columns: str | int | None = None
) -> ScanFormat:
    """The format that ``scan``, its labels and its results are in.

    What is given by name comes first, then the unit in the file's header, then ``usual``. No point is read.
    """
    scan = scan.scan if isinstance(scan, Scene) else scan
    if isinstance(scan, PointCloud) or callable(scan):
        usual = STANDARD  # These are in our conventions already.
    elif unit is None and isinstance(scan, str | os.PathLike):
        usual = with_header_unit(as_path(scan), usual)
    return usual.overridden(unit=unit, up=up, columns=columns)


def states_unit(scan: Scan) -> bool:
    """Whether ``scan`` is a file whose header gives its unit."""
    return isinstance(scan, str | os.PathLike) and any(header_units(as_path(scan)))


def read_points(
    scan: Scan, scan_format: ScanFormat = STANDARD, features: Iterable[PointFeature | str] = ()
) -> PointCloud:
    """The points of a file, an array or a scene, in metres with z up.

    Points that are not finite, and beams with no return, are dropped and counted. ``scan_format`` says what the scan
    holds; if it was made without a ``unit``, that of the file's header is used. ``features`` are read besides
    colour and intensity, and a scan that lacks one raises `InputError`.
    """
    scan = scan.scan if isinstance(scan, Scene) else scan
    wanted = as_features(features)
    if isinstance(scan, FormattedScan):
        scan = read_points(scan.scan, scan.scan_format, wanted)
    elif callable(scan):
        return read_points(scan(), scan_format, wanted)
    if isinstance(scan, PointCloud):
        for feature in wanted:
            scan.feature(feature)
        return scan_format.our_points(without_missing_returns(scan))
    if not isinstance(scan, str | os.PathLike):
        return _cloud(scan, "points", scan_format, wanted)
    path = as_path(scan)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix} scan"):
        reader = read_depth_frame if suffix == ".png" else READERS.get(suffix)
        if reader is None:
            raise InputError(f"{path}: scans must be one of {', '.join(READERS)}")
        if wanted and (selective := _SELECTIVE_READERS.get(suffix)):
            reader = partial(selective, extra={name for each in wanted for group in each.spellings() for name in group})
        check_bytes(path.stat().st_size)
        if "unit" not in scan_format.model_fields_set:
            scan_format = with_header_unit(path, scan_format)
        return _cloud(reader(path, scan_format), str(path), scan_format, wanted)


def _cloud(table: Any, source: str, scan_format: ScanFormat, features: Sequence[PointFeature]) -> PointCloud:
    names, width = scan_format.column_names(), scan_format.column_count()
    cloud = PointCloud.from_array(table, source, names=names, width=width, features=features)
    cloud = without_missing_returns(cloud)
    check_coordinates(cloud, METRES[scan_format.unit])
    return scan_format.our_points(cloud)
