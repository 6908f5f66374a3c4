"""Scans that are bare tables of numbers."""

import math
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from davnet.data.layouts.kitti.sweeps import read_sweep
from davnet.data.scans.limits import check_bytes, check_claim
from davnet.data.scans.raw import float_type, read_raw
from davnet.extras import import_extra
from davnet.structures.features import feature_key
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Table

_USUAL_NAMES = ("pc", "points", "xyz", "instance")


def load_table(path: Path, columns: int) -> NDArray[np.float64]:
    """The rows of an NPY file. An empty array of any shape has none."""
    table = np.load(path).astype(np.float64)
    if table.size and table.shape[1:] != (columns,):
        raise ValueError(f"expected {columns} columns, got shape {table.shape}")
    return np.reshape(table, (-1, columns))


def read_npy(path: Path, _: ScanFormat) -> NDArray[Any]:
    """The file's array, plain or structured. Nothing is unpickled."""
    with path.open("rb") as file:
        return _read_array(file, path.stat().st_size)


def read_npz(path: Path, scan_format: ScanFormat, extra: Collection[str] = ()) -> Table:
    """The array of points, with the arrays of colour and intensity and those that ``extra`` names."""
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

        def read(name: str) -> NDArray[Any]:
            with archive.open(members[name]) as file:
                return _read_array(file, members[name].file_size)

        table = read(_points_name(list(members)))
        colour = next((read(name) for name in ("rgb", "colour", "colours", "color", "colors") if name in members), None)
        features = {"intensity": read("intensity").ravel()} if "intensity" in members else {}
        more = {name: read(name) for name in members if feature_key(name) in extra}
    if colour is not None:
        features |= dict(zip(("red", "green", "blue"), np.moveaxis(colour, -1, 0), strict=False))
    if features and table.ndim > 1 and table.shape[-1] in (3, 4):
        return dict(zip(("x", "y", "z", "intensity"), np.moveaxis(table, -1, 0), strict=False)) | features | more
    return _named_columns(table, scan_format) | more if more else table


def _named_columns(table: NDArray[Any], scan_format: ScanFormat) -> dict[str, NDArray[Any]]:
    if table.dtype.names:
        return {name: table[name] for name in table.dtype.names}
    width = table.shape[-1]
    usual = {4: ["intensity"], 6: ["red", "green", "blue"]}.get(width, [])
    names = scan_format.column_names() or ["x", "y", "z", *usual]
    if table.ndim < 2 or len(names) > width or (scan_format.column_names() and len(names) != width):
        raise ValueError(f"expected rows of {', '.join(names)}, got shape {table.shape}")
    return dict(zip(names, np.moveaxis(table, -1, 0), strict=False))


def read_mat(path: Path, _: ScanFormat) -> NDArray[Any]:
    """The array of points in a MATLAB file."""
    matlab = import_extra("scipy.io", "sunrgbd", f"{path}: reading MATLAB files")
    shapes = {name: shape for name, shape, _ in matlab.whosmat(path)}
    name = _points_name(list(shapes))
    check_claim(shapes[name][0])
    check_bytes(8 * math.prod(shapes[name]))
    return np.asarray(matlab.loadmat(path, variable_names=[name])[name])


def read_bin(path: Path, scan_format: ScanFormat) -> NDArray[Any]:
    """(N, C): rows of bare floats. Their columns come from ``scan_format``, or from KITTI's layout."""
    columns, size = scan_format.column_count(), path.stat().st_size
    if columns is None and path.absolute().parent.name.lower().startswith("velodyne"):
        check_claim(size // 16)
        return read_sweep(path)
    if columns is None:
        fitting = ", ".join(str(count) for count in range(3, 11) if size % (4 * count) == 0) or "none from 3 to 10"
        raise ValueError(
            f"it does not say how many columns it has (its size allows {fitting}); "
            "give their number or names with --columns, as in --columns x,y,z,intensity"
        )
    names = scan_format.column_names() or ["x", "y", "z"]
    dtype = float_type(path, columns, [names.index(axis) for axis in "xyz"])
    check_claim(size // (dtype.itemsize * columns))
    return read_raw(path, dtype, columns)


def _points_name(names: list[str]) -> str:
    if found := names if len(names) == 1 else [name for name in _USUAL_NAMES if name in names]:
        return found[0]
    raise ValueError(f"expected one array, or one named {' or '.join(_USUAL_NAMES)}, but it holds {names}")


def _read_array(file: IO[bytes], size: int) -> NDArray[Any]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if shape and not dtype.hasobject:
        check_claim(shape[0], (size - file.tell()) // max(1, math.prod(shape[1:]) * dtype.itemsize))
        check_bytes(math.prod(shape) * dtype.itemsize)
    file.seek(0)
    return npy.read_array(file)
