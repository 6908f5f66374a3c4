"""The vertices of a PLY file.

NumPy reads them, from the header's description. Mesh libraries refuse files over elements that we do not need, round
text to float32, and take several times the memory.
"""

import io
import itertools
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from davnet.data.scans.limits import check_claim
from davnet.data.scans.text import read_rows
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Table

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_HEADER = 10_000


def read_ply(path: Path, _: ScanFormat) -> Table:
    """The vertices' properties by name."""
    with path.open("rb") as file:
        header = _header(file)
        encoding = next((words[1] for words in header if len(words) > 1 and words[0] == "format"), "")
        if encoding not in _BYTE_ORDERS:
            raise ValueError(f"its format is not one of {', '.join(_BYTE_ORDERS)}")
        count, fields = _vertices(header, _BYTE_ORDERS[encoding])
        names = fields.names or ()
        point_bytes = len(names) if encoding == "ascii" else fields.itemsize
        check_claim(count, (path.stat().st_size - file.tell()) // max(1, point_bytes))
        if encoding != "ascii":
            return np.fromfile(file, fields, count)
        rows = read_rows(path, io.TextIOWrapper(file, "latin1"), len(header), count, len(names))
    return dict(zip(names, rows.T, strict=True))


def _header(file: BinaryIO) -> list[list[str]]:
    header = []
    for line in itertools.islice(file, _LONGEST_HEADER):
        header.append(line[:1000].decode("latin1").lower().split())
        if header[-1] == ["end_header"]:
            return header
    raise ValueError("it has no header that ends in end_header")


def _vertices(header: list[list[str]], byte_order: Any) -> tuple[int, np.dtype[Any]]:
    elements: list[tuple[str, int, list[list[str]]]] = []
    for keyword, *words in filter(None, header):
        if keyword == "element" and len(words) == 2:
            elements.append((words[0], int(words[1]), []))
        elif keyword == "property" and elements:
            elements[-1][2].append(words)
    name, count, properties = next((each for each in elements if each[0] == "vertex" or each[1]), ("", 0, []))
    if name != "vertex" or any(len(words) != 2 for words in properties):
        raise ValueError("its first element must be vertex, with one number for each property")
    return count, np.dtype(
        [(name, np.dtype(_TYPES.get(kind, kind)).newbyteorder(byte_order)) for kind, name in properties]
    )
