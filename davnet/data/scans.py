"""Reading point clouds."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.errors import InputError
from davnet.files import reading
from davnet.scene import PointCloud, Scan


def read_points(scan: Scan) -> PointCloud:
    """The points of a PLY, NPY, NPZ or KITTI file, or of an array. Those that are not finite are dropped."""
    if isinstance(scan, PointCloud):
        return scan
    if callable(scan):
        return scan()
    if not isinstance(scan, str | os.PathLike):
        return PointCloud.from_array(scan)
    path = Path(scan)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix} scan"):
        if suffix not in READERS:
            raise InputError(f"{path}: scans must be one of {', '.join(READERS)}")
        return PointCloud.from_array(READERS[suffix](path), str(path))


def load_table(path: Path, columns: int) -> NDArray[np.float64]:
    """The rows of an NPY file. An empty array of any shape has none."""
    table = np.load(path).astype(np.float64)
    if table.size and table.shape[1:] != (columns,):
        raise ValueError(f"expected {columns} columns, got shape {table.shape}")
    return np.reshape(table, (-1, columns))


def _read_ply(path: Path) -> NDArray[Any]:
    from trimesh.exchange.ply import load_ply  # Slow to import, and many programs never read a PLY.

    header, end, body = path.read_bytes().partition(b"end_header")
    file = io.BytesIO(header.lower() + end + body)  # trimesh knows x, but not X.
    try:
        # The raw table, since trimesh's own vertices drop intensity and may be split along texture seams.
        vertices = load_ply(file, skip_materials=True, fix_texture=False)["metadata"]["_ply_raw"]["vertex"]
    except KeyError as error:
        raise ValueError(f"{error} is missing or unknown") from error
    if vertices["length"] == 0:
        return np.empty((0, 3))
    columns = {name: np.ravel(vertices["data"][name]) for name in vertices["properties"]}
    table = np.rec.fromarrays(list(columns.values()), [(name, column.dtype) for name, column in columns.items()])
    if len(table) != vertices["length"]:
        raise ValueError(f"its header promises {vertices['length']} points, but it holds {len(table)}")
    return table


def _read_npz(path: Path) -> NDArray[Any]:
    with np.load(path) as archive:
        names = archive.files if len(archive.files) == 1 else [n for n in ("pc", "points", "xyz") if n in archive]
        if not names:
            raise ValueError(f"expected one array, or one named pc, points or xyz, but it holds {archive.files}")
        return np.asarray(archive[names[0]])


def _read_bin(path: Path) -> NDArray[Any]:
    from davnet.data.kitti.layout import read_scan  # The layouts import this module.

    if not path.absolute().parent.name.lower().startswith("velodyne"):
        raise ValueError("it does not say how many columns it has; only those in KITTI's velodyne/ are known to have 4")
    return read_scan(path)


READERS: dict[str, Callable[[Path], NDArray[Any]]] = {
    ".ply": _read_ply,
    ".npy": np.load,
    ".npz": _read_npz,
    ".bin": _read_bin,
}
