"""PCL's format. NumPy reads it from the header's description: pypcd4 needs a compiler to install on Python 3.15."""

import io
import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.data.scans.limits import check_claim
from davnet.data.scans.text import read_rows
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Table

type _Columns = dict[str, NDArray[Any]]

_LAST_HEADER_ROW = re.compile(rb"^DATA[ \t]+(\w+)[ \t\r]*\n?", re.MULTILINE | re.IGNORECASE)
_BEST_COMPRESSION = 90
"""LZF turns at most 264 bytes into three."""


def read_pcd(path: Path, _: ScanFormat) -> Table:
    """The fields of a PCD file by name, with packed colour as red, green and blue from 0 to 1."""
    data = path.read_bytes()
    if not (last := _LAST_HEADER_ROW.search(data)):
        raise ValueError("its header has no DATA row")
    encoding, body = last[1].decode().lower(), data[last.end() :]
    points, fields = _layout(data[: last.start()].decode("utf-8-sig", "replace"))
    if encoding == "ascii":
        columns = _text_columns(path, body, data.count(b"\n", 0, last.end()), points, fields)
    elif encoding == "binary" or points == 0:
        columns = _binary_columns(body, points, fields)
    elif encoding.startswith("binary_"):
        columns = _compressed_columns(body, points, fields)
    else:
        raise ValueError(f"its DATA row must say ascii, binary or binary_compressed, got {encoding!r}")

    if (packed := columns.pop("rgb", columns.get("rgba"))) is not None:
        # Text often gives the packed integer itself, even in a field that is declared as a float.
        as_number = packed.dtype.kind != "f" or (encoding == "ascii" and ((packed >= 0) & (packed % 1 == 0)).all())
        bits = packed.astype(np.int64) if as_number else packed.astype(np.float32).view(np.uint32)
        columns |= {name: (bits >> shift & 255) / 255 for name, shift in (("red", 16), ("green", 8), ("blue", 0))}
    return columns


def _layout(header: str) -> tuple[int, np.dtype[np.void]]:
    """The number of points, and one point's fields. Padding and fields of several numbers get names of no meaning."""
    rows = {words[0]: words[1:] for line in header.lower().splitlines() if (words := line.split())}
    if missing := [key for key in ("fields", "size", "type", "points") if not rows.get(key)]:
        raise ValueError(f"its header has no {missing[0].upper()} row")
    counts = [int(count) for count in rows.get("count", ["1"] * len(rows["fields"]))]
    if {len(rows[key]) for key in ("fields", "size", "type")} != {len(counts)} or sum(counts) > 10_000:
        raise ValueError("its header's FIELDS, SIZE, TYPE and COUNT do not describe a point")
    fields = []
    for place, (name, count) in enumerate(zip(rows["fields"], counts, strict=True)):
        kind = f"<{rows['type'][place]}{rows['size'][place]}"
        if count == 1 and name not in ("_", *rows["fields"][:place]):
            fields.append((name, np.dtype(kind)))
        elif count:  # SUSTechPOINTS writes padding with a count of 0.
            fields.append((f"_{place}", np.dtype((kind, (count,)))))
    return int(rows["points"][0]), np.dtype(fields)


def _text_columns(path: Path, body: bytes, rows_before: int, points: int, fields: np.dtype[np.void]) -> _Columns:
    check_claim(points, len(body) // 5)
    names = [name for name in fields.names or () for _ in range(math.prod(fields[name].shape))]
    rows = read_rows(path, io.TextIOWrapper(io.BytesIO(body), "latin1"), rows_before, points, len(names))
    return dict(zip(names, rows.T, strict=True))


def _binary_columns(body: bytes, points: int, fields: np.dtype[np.void]) -> _Columns:
    check_claim(points, len(body) // fields.itemsize)
    table = np.frombuffer(body, fields, points)
    return {name: table[name] for name in fields.names or ()}


def _compressed_columns(body: bytes, points: int, fields: np.dtype[np.void]) -> _Columns:
    from imagecodecs import lzf_decode

    packed, unpacked = struct.unpack_from("<II", body)
    check_claim(points, min(unpacked, _BEST_COMPRESSION * len(body)) // fields.itemsize)
    if packed > len(body) - 8 or unpacked != points * fields.itemsize:
        raise ValueError("its compressed points are cut short, or not of the size that its header gives")
    # Unlike the binary encoding, this one stores each field for all points in turn.
    by_field = np.dtype([(name, fields[name], (points,)) for name in fields.names or ()])
    (table,) = np.frombuffer(lzf_decode(body[8 : 8 + packed], header=False, out=unpacked), by_field, 1)
    return {name: table[name] for name in fields.names or ()}
