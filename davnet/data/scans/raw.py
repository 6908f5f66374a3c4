"""Files of bare floats, whose precision and width only their values can tell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLED_BYTES, _STRETCHES = 2**12, 4
_FEWEST_VALUES = 400
_WIDTHS = 3, 4, 5, 6, 7
_CLEARLY_TIGHTER, _AS_TIGHT = 0.3, 0.1
"""Differences in the mean logarithm of the columns' spreads."""


def float_type(path: Path, width: int, axes: Sequence[int] = (0, 1, 2)) -> np.dtype[Any]:
    """float32, unless the columns ``axes`` hold coordinates only if read as float64."""
    data = _sample(path, 8 * width)
    single, double = (np.frombuffer(data, kind).reshape(-1, width)[:, axes] for kind in ("<f4", "<f8"))
    # The first half of a float64 is its last digits: as a float32 it is of any size, or zero for a round number.
    halves = np.frombuffer(data, "<u4").reshape(-1, 2).any(axis=0)
    garbled = _share_absurd(single) > 0.05 or halves.tolist() == [False, True]
    return np.dtype("<f8" if garbled and _share_absurd(double) < 0.02 else "<f4")


def likely_width(path: Path, dtype: np.dtype[Any], usual: int) -> int:
    """The number of columns that makes each vary least: a wrong one mixes x, y, z and the rest in all."""
    values = np.fromfile(path, dtype, 4 * _FEWEST_VALUES)
    if len(values) < _FEWEST_VALUES:
        return usual
    values = np.where(np.isfinite(values), values, 0).clip(-1e9, 1e9).astype(np.float64)
    spreads = {
        width: np.log(values[: len(values) // width * width].reshape(-1, width).std(axis=0) + 1e-3).mean()
        for width in _WIDTHS
    }
    tightest = min(spreads.values())
    if spreads[usual] < tightest + _CLEARLY_TIGHTER:
        return usual
    return next(width for width in _WIDTHS if spreads[width] < tightest + _AS_TIGHT)


def read_raw(path: Path, dtype: np.dtype[Any], width: int) -> NDArray[Any]:
    """(N, width): the whole file as rows of ``dtype``."""
    if path.stat().st_size % (dtype.itemsize * width):
        raise ValueError(f"it ends in the middle of a point of {width} {dtype.name} columns")
    return np.fromfile(path, dtype).reshape(-1, width)


def _sample(path: Path, row_bytes: int) -> bytes:
    """Whole rows from a few places, since a scan may start with many beams that had no return."""
    rows = path.stat().st_size // row_bytes
    count, stretches = min(rows, 1 + _SAMPLED_BYTES // row_bytes), []
    with path.open("rb") as file:
        for i in range(_STRETCHES):
            file.seek((rows - count) * i // (_STRETCHES - 1) * row_bytes)
            stretches.append(file.read(count * row_bytes))
    return b"".join(stretches)


def _share_absurd(values: NDArray[Any]) -> float:
    """Of the finite values other than zero, those that no coordinate has in any unit."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.count_nonzero((sizes < 1e-18) | (sizes > 1e12))) / max(1, len(sizes))
