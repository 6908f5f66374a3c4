from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.data.scans.limits import check_claim
from davnet.extras import import_extra
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Table
from davnet.structures.tables import full_scale

_COLOURS = {"red": "colorRed", "green": "colorGreen", "blue": "colorBlue"}
_FIELDS = {"x": "cartesianX", "y": "cartesianY", "z": "cartesianZ", "intensity": "intensity", **_COLOURS}


def read_e57(path: Path, _: ScanFormat) -> Table:
    """All of the file's scans, each moved by its pose."""
    pye57 = import_extra("pye57", "e57", f"{path}: reading E57")

    class AnyColourDepth(pye57.E57):  # type: ignore[misc, name-defined]
        def make_buffer(self, field: str, capacity: int, **options: bool) -> Any:
            """pye57 reads colour into bytes, which 16 bits do not fit and fractions do not survive."""
            if field not in _COLOURS.values():
                return super().make_buffer(field, capacity, **options)
            values = np.empty(capacity, np.float32)
            return values, pye57.libe57.SourceDestBuffer(self.image_file, field, values, capacity, True, True)

    try:
        with AnyColourDepth(str(path)) as file:
            counts = [file.get_header(i).point_count for i in range(file.scan_count)]
            check_claim(sum(counts))
            scans = [_read_scan(file, i) for i, count in enumerate(counts) if count]
    except pye57.libe57.E57Exception as error:
        raise ValueError(str(error).partition("\n")[0]) from error  # The rest is for those who debug the library.
    if not scans:
        return np.empty((0, 3))
    shared = {ours: theirs for ours, theirs in _FIELDS.items() if all(theirs in scan for scan in scans)}
    return {ours: np.concatenate([scan[theirs] for scan in scans]) for ours, theirs in shared.items()}


def _read_scan(file: Any, number: int) -> dict[str, NDArray[Any]]:
    """With colour from 0 to 1, since each scan in a file has its own depth."""
    scan: dict[str, NDArray[Any]] = file.read_scan(number, intensity=True, colors=True, ignore_missing_fields=True)
    if colours := [scan[field] for field in _COLOURS.values() if field in scan]:
        node, limit = file.get_header(number).node, "colorLimits/colorRedMaximum"
        brightest = max(colour.max(initial=0) for colour in colours)
        white = node[limit].value() if node.isDefined(limit) else 0
        if white < max(brightest, 1):
            white = full_scale(brightest)
        for colour in colours:
            colour /= white
    return scan
