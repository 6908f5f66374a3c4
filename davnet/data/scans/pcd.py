import io
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from davnet.data.scans.limits import check_claim
from davnet.data.scans.text import read_rows
from davnet.scan_format import ScanFormat
from davnet.scene import Table

_LAST_HEADER_ROW = re.compile(rb"^DATA[ \t]+(\w+)[ \t\r]*\n?", re.MULTILINE | re.IGNORECASE)
_BEST_COMPRESSION = 90
"""LZF turns at most 264 bytes into three."""


def read_pcd(path: Path, _: ScanFormat) -> Table:
    import pypcd4

    data = path.read_bytes()
    if not (last := _LAST_HEADER_ROW.search(data)):
        raise ValueError("its header has no DATA row")
    encoding, body = last[1].decode().lower(), data[last.end() :]
    header = [*_mended(data[: last.start()].decode("utf-8-sig", "replace")), f"DATA {encoding}"]
    metadata = pypcd4.MetaData.parse_header(header)
    _check_size(metadata.points, metadata.build_dtype().itemsize, encoding, body)
    if encoding == "ascii":
        names, text = metadata.build_dtype().names or (), io.TextIOWrapper(io.BytesIO(body), "latin1")
        rows = read_rows(path, text, data.count(b"\n", 0, last.end()), metadata.points, len(names))
        columns = dict(zip(map(str.lower, names), rows.T, strict=True))
    else:
        file: Any = io.BytesIO("\n".join([*header, ""]).encode() + body)
        table = pypcd4.PointCloud.from_fileobj(file).pc_data
        columns = {name.lower(): table[name] for name in table.dtype.names or ()}

    if (packed := columns.pop("rgb", columns.get("rgba"))) is not None:
        # Text often gives the packed integer itself, even in a field that is declared as a float.
        as_number = packed.dtype.kind != "f" or (encoding == "ascii" and ((packed >= 0) & (packed % 1 == 0)).all())
        bits = packed.astype(np.int64) if as_number else packed.astype(np.float32).view(np.uint32)
        columns |= {name: (bits >> shift & 255) / 255 for name, shift in (("red", 16), ("green", 8), ("blue", 0))}
    return columns


def _mended(header: str) -> list[str]:
    """Without the fields of COUNT 0 that SUSTechPOINTS' scans have, and with the rows that pypcd4 insists on."""
    rows = {words[0].upper(): words[1:] for line in header.splitlines() if (words := line.split())}
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "POINTS") if not rows.get(key)]:
        raise ValueError(f"its header has no {missing[0]} row")
    counts = rows.setdefault("COUNT", ["1"] * len(rows["FIELDS"]))
    if len({len(rows[key]) for key in ("FIELDS", "SIZE", "TYPE", "COUNT")}) > 1 or sum(map(int, counts)) > 10_000:
        raise ValueError("its header's FIELDS, SIZE, TYPE and COUNT do not describe a point")
    kept = {
        key: [value for value, count in zip(rows[key], counts, strict=True) if int(count)]
        for key in ("FIELDS", "SIZE", "TYPE", "COUNT")
    }
    return [
        " ".join([key, *values]) for key, values in (kept | dict.fromkeys(("WIDTH", "POINTS"), rows["POINTS"])).items()
    ]


def _check_size(points: int, point_bytes: int, encoding: str, body: bytes) -> None:
    if encoding in ("ascii", "binary") or points == 0:
        return check_claim(points, len(body) // (point_bytes if encoding == "binary" else 5))
    packed, unpacked = struct.unpack_from("<II", body)
    check_claim(points, min(unpacked, _BEST_COMPRESSION * len(body)) // point_bytes)
    if packed > len(body) - 8 or unpacked != points * point_bytes:
        raise ValueError("its compressed points are cut short, or not of the size that its header gives")
    return None
