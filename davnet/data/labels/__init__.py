"""Files of boxes. Their format is recognised from what they hold."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from davnet.data.duplicates import deduplicate_file
from davnet.data.labels import kitti, labelcloud, prelabels, results, rows, sustech
from davnet.data.layouts.kitti.objects import KittiObjects, is_row
from davnet.data.origin import LabelFile
from davnet.errors import InputError
from davnet.files import PathLike, as_path, read_json, read_lines
from davnet.structures.detections import Detections
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Floats

SUFFIXES = (".txt", ".csv", ".tsv", ".json")


def read_labels(path: PathLike, scan_format: ScanFormat = STANDARD) -> tuple[Floats, list[str]]:
    """Boxes (K, 7), in metres with z up, and their class names: from our rows, labelCloud, SUSTechPOINTS or KITTI.

    Boxes of one class that coincide are given once.
    """
    labels = read_label_file(path, scan_format)
    return labels.boxes, list(labels.names)


def read_label_file(path: PathLike, scan_format: ScanFormat = STANDARD) -> LabelFile:
    """As `read_labels`, with the row that each box is on."""
    path = as_path(path)
    if _is_json(path):
        boxes, names = _read_json(path, scan_format)
        return deduplicate_file(LabelFile(path, boxes, names, range(1, len(names) + 1)))
    lines = read_lines(path)
    labels = kitti.read(path) if lines and is_row(lines[-1][1]) else rows.read_labels(path, lines, scan_format.unit)
    return deduplicate_file(replace(labels, boxes=scan_format.our_boxes(labels.boxes)))


def is_uncorrected(path: PathLike) -> bool:
    """Whether the file holds a model's boxes, which nobody has changed. False if it cannot be read."""
    path = as_path(path)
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
    """The reverse of `read_labels`: labelCloud's format for ``.json``, and rows for ``.txt``, ``.csv`` and ``.tsv``."""
    path = _writable(path)
    if _is_json(path):
        labelcloud.write(path, scan_format.their_boxes(boxes), names, scan_format.up)
    else:
        rows.write_labels(path, scan_format.their_boxes(boxes), names)


def read_detections(path: PathLike) -> Detections:
    """The reverse of `write_detections`."""
    path = as_path(path)
    return results.read(path) if _is_json(path) else rows.read_detections(path)


def write_detections(path: PathLike, found: Detections) -> None:
    """As rows that end in a score for ``.txt``, ``.csv`` and ``.tsv``. ``.json`` adds any uncertainty and tilt."""
    path = _writable(path)
    if _is_json(path):
        results.write(path, found)
    else:
        rows.write_detections(path, found)


def _read_json(path: Path, scan_format: ScanFormat) -> tuple[Floats, list[str]]:
    content = read_json(path)
    if isinstance(content, list) or (isinstance(content, dict) and "objs" in content):
        return sustech.read(path, content, scan_format)
    if isinstance(content, dict) and "objects" in content:
        return labelcloud.read(path, content, scan_format)
    if prelabels.is_corrected_json(content):
        return results.read_corrected(path, content, scan_format)
    raise InputError(f"{path}: expected the labels of labelCloud or SUSTechPOINTS")


def _writable(path: PathLike) -> Path:
    path = as_path(path)
    if path.suffix and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: boxes cannot be written as {path.suffix}; end the name in {', '.join(SUFFIXES)}")
    return path


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"
