"""Reading point clouds. Each reader gives a table, whose columns have names or else are known by their place."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from davnet.data.scans.arrays import read_bin, read_mat, read_npy, read_npz
from davnet.data.scans.depth import read_depth_frame
from davnet.data.scans.e57 import read_e57
from davnet.data.scans.las import read_las
from davnet.data.scans.limits import check_bytes
from davnet.data.scans.pcd import read_pcd
from davnet.data.scans.ply import read_ply
from davnet.data.scans.text import read_text
from davnet.errors import InputError
from davnet.files import reading
from davnet.scan_format import STANDARD, Axis, ScanFormat, Unit, default_format
from davnet.scene import PointCloud, Scan, Table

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
    **dict.fromkeys((".xyz", ".xyzrgb", ".xyzn", ".pts", ".asc", ".csv", ".tsv", ".txt"), read_text),
}
"""The files in a folder that count as scans. A PNG is one only if it is asked for by name."""


def format_of(
    scan: Scan, usual: ScanFormat, *, unit: Unit | None = None, up: Axis | None = None, columns: str | int | None = None
) -> ScanFormat:
    """The format that ``scan``, its labels and its results are in: what is given by name, or else ``usual``."""
    return default_format(scan, usual).overridden(unit=unit, up=up, columns=columns)


def read_points(scan: Scan, scan_format: ScanFormat = STANDARD) -> PointCloud:
    """The points of a file or an array, in metres with z up. Those that are not finite are dropped.

    ``scan_format`` says what the scan holds.
    """
    if isinstance(scan, PointCloud) or callable(scan):
        return scan_format.our_points(scan() if callable(scan) else scan)
    if not isinstance(scan, str | os.PathLike):
        return _cloud(scan, "points", scan_format)
    path = Path(scan)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix} scan"):
        reader = read_depth_frame if suffix == ".png" else READERS.get(suffix)
        if reader is None:
            raise InputError(f"{path}: scans must be one of {', '.join(READERS)}")
        check_bytes(path.stat().st_size)
        return _cloud(reader(path, scan_format), str(path), scan_format)


def _cloud(table: Table, source: str, scan_format: ScanFormat) -> PointCloud:
    names = scan_format.column_names()
    if names and isinstance(table, np.ndarray | list) and (rows := np.asarray(table)).ndim == 2 and rows.size:
        if rows.shape[1] != len(names):
            raise InputError(f"{source}: it has {rows.shape[1]} columns, but --columns names {len(names)}")
        table = dict(zip(names, rows.T, strict=True))
    return scan_format.our_points(PointCloud.from_array(table, source))
