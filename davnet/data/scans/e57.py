from pathlib import Path

import numpy as np

from davnet.data.scans.limits import check_claim
from davnet.extras import import_extra
from davnet.scan_format import ScanFormat
from davnet.scene import Table

_FIELDS = {
    "x": "cartesianX",
    "y": "cartesianY",
    "z": "cartesianZ",
    "intensity": "intensity",
    "red": "colorRed",
    "green": "colorGreen",
    "blue": "colorBlue",
}


def read_e57(path: Path, _: ScanFormat) -> Table:
    """All of the file's scans, each moved by its pose."""
    with import_extra("pye57", "e57", f"{path}: reading E57").E57(str(path)) as file:
        numbers = range(file.scan_count)
        check_claim(sum(file.get_header(i).point_count for i in numbers))
        scans = [
            file.read_scan(i, intensity=True, colors=True, ignore_missing_fields=True)
            for i in numbers
            if file.get_header(i).point_count
        ]
    if not scans:
        return np.empty((0, 3))
    shared = {ours: theirs for ours, theirs in _FIELDS.items() if all(theirs in scan for scan in scans)}
    return {ours: np.concatenate([scan[theirs] for scan in scans]) for ours, theirs in shared.items()}
