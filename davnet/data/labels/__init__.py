"""Files of boxes. Their format is recognised from what they hold."""

from collections.abc import Sequence
from pathlib import Path

from davnet.data.kitti.objects import KittiObjects, is_row
from davnet.data.labels import kitti, labelcloud, prelabels, results, rows, sustech
from davnet.errors import InputError
from davnet.files import PathLike, read_json, read_lines
from davnet.scan_format import STANDARD, ScanFormat
from davnet.scene import Detections, Floats

SUFFIXES = (".txt", ".csv", ".tsv", ".json")


def read_labels(path: PathLike, scan_format: ScanFormat = STANDARD) -> tuple[Floats, list[str]]:
    """Boxes (K, 7), in metres with z up, and their class names: from our rows, labelCloud, SUSTechPOINTS or KITTI."""
    path = Path(path)
    if _is_json(path):
        content = read_json(path)
        if isinstance(content, list) or (isinstance(content, dict) and "objs" in content):
            return sustech.read(path, content, scan_format)
        if isinstance(content, dict) and "objects" in content:
            return labelcloud.read(path, content, scan_format)
        raise InputError(f"{path}: expected the labels of labelCloud or SUSTechPOINTS")
    lines = read_lines(path)
    if lines and is_row(lines[-1][1]):
        boxes, names = kitti.read(path)
    else:
        boxes, names, _ = rows.parse(path, lines, scored=False, unit=scan_format.unit)
    return scan_format.our_boxes(boxes), names


def is_uncorrected(path: PathLike) -> bool:
    """Whether the file holds a model's boxes, which nobody has changed. False if it cannot be read."""
    path = Path(path).expanduser()
    try:
        if _is_json(path):
            return prelabels.is_uncorrected_json(read_json(path))
        lines = [line for _, line in read_lines(path)]
        if lines and is_row(lines[-1]):
            return KittiObjects.from_file(path).are_results
    except InputError:
        return False
    return prelabels.are_uncorrected_rows(lines)


def write_labels(path: PathLike, boxes: Floats, names: Sequence[str], scan_format: ScanFormat = STANDARD) -> None:
    """The reverse of `read_labels`: labelCloud's format for a ``.json`` file, and our rows otherwise."""
    if _is_json(Path(path)):
        labelcloud.write(Path(path), scan_format.their_boxes(boxes), names, scan_format.up)
    else:
        rows.write(Path(path), scan_format.their_boxes(boxes), names)


def read_detections(path: PathLike) -> Detections:
    path = Path(path)
    return results.read(path) if _is_json(path) else Detections.from_rows(*rows.parse(path, read_lines(path), True))


def write_detections(path: PathLike, found: Detections) -> None:
    """As JSON, with any uncertainty, for a ``.json`` file; as rows that end in a score otherwise."""
    if _is_json(Path(path)):
        results.write(Path(path), found)
    else:
        rows.write(Path(path), found.boxes, found.names, found.scores)


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"
