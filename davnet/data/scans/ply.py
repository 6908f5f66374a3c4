import codecs
import io
import re
from pathlib import Path

import numpy as np

from davnet.data.scans.limits import check_claim
from davnet.scan_format import ScanFormat
from davnet.scene import Table


def read_ply(path: Path, _: ScanFormat) -> Table:
    from trimesh.exchange.ply import load_ply  # Slow to import, and many programs never read a PLY.

    header, end, body = path.read_bytes().removeprefix(codecs.BOM_UTF8).partition(b"end_header")
    header = header.lower()  # trimesh knows x, but not X.
    for count in re.findall(rb"^element\s+vertex\s+(-?\d+)", header, re.MULTILINE):
        check_claim(int(count), len(body) // 3)
    try:
        # The raw table, since trimesh's own vertices drop intensity and may be split along texture seams.
        loaded = load_ply(io.BytesIO(header + end + body), skip_materials=True, fix_texture=False)
        vertices = loaded["metadata"]["_ply_raw"]["vertex"]
    except KeyError as error:
        raise ValueError(f"{error} is missing or unknown") from error
    if vertices["length"] == 0:
        return np.empty((0, 3))
    columns = {name: np.ravel(vertices["data"][name]) for name in vertices["properties"]}
    check_claim(vertices["length"], min(map(len, columns.values())))
    return columns
