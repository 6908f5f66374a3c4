"""The plain layout: a folder of scans, one of labels and, optionally, ``ImageSets/SPLIT.txt``."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from davnet.data import labels
from davnet.data.labels import labelcloud
from davnet.data.listing import SPLIT_NAMES, files_by_id, listed_ids, split_lists
from davnet.data.scans import READERS, read_points
from davnet.errors import InputError
from davnet.files import PathLike, child
from davnet.scan_format import STANDARD, ScanFormat
from davnet.scene import PointCloud, Scan, Scene

# Ours and OpenPCDet's names come first, then labelCloud's and SUSTechPOINTS'.
SCAN_FOLDERS = "points", "pointclouds", "lidar", "scans"
LABEL_FOLDERS = "labels", "label"
_MOST_FAULTS = 20


def holds(root: Path) -> bool:
    return bool(_parts(root))


def splits(root: Path) -> list[str]:
    return list(split_lists(root) or _split_parts(root))


def read(root: Path, split: str | None, scan_format: ScanFormat = STANDARD) -> list[Scene]:
    """With ``split=None``, every labelled scan. Scans may be missing until read: scoring needs labels alone."""
    lists = split_lists(root)
    if split and not lists:
        return read(_split_parts(root)[split], None, scan_format)
    scans, label_files = _files(root)
    ids = listed_ids(lists[split], scans | label_files) if split else sorted(label_files)
    if not split and scans.keys() - label_files.keys():
        warnings.warn(str(unlabelled(root)), stacklevel=3)
    scenes, faults = [], []
    for scene_id in ids:
        try:
            scenes.append(_scene(scene_id, scans.get(scene_id), label_files.get(scene_id), scan_format))
        except InputError as error:
            if scans and scene_id not in scans and not split:  # Such as classes.txt.
                warnings.warn(f"{label_files[scene_id]} is left out: it has no scan, and holds no labels", stacklevel=3)
            else:
                faults.append(str(error))
    if faults:
        more = [f"... and {len(faults) - _MOST_FAULTS} more files"] * (len(faults) > _MOST_FAULTS)
        raise InputError("\n".join(faults[:_MOST_FAULTS] + more))
    return scenes


def _scene(scene_id: str, scan_file: Path | None, label_file: Path | None, scan_format: ScanFormat) -> Scene:
    if label_file is None:
        assert scan_file is not None
        expected = _first(scan_file.parents[1], LABEL_FOLDERS) / f"{scan_file.stem}.txt"
        raise InputError(f"{expected}: no such file; a scan without objects needs an empty one")
    scan: Scan = scan_file or partial(_missing_scan, label_file)
    if scan_format != STANDARD:
        scan = partial(read_points, scan, scan_format)
    return Scene(scan, *labels.read_labels(label_file, scan_format), id=scene_id)


def unlabelled(root: Path) -> str | None:
    """A message that names the scans without a label file, if there are any."""
    scans, label_files = _files(root)
    if not (names := [path.name for scene_id, path in scans.items() if scene_id not in label_files]):
        return None
    return (
        f"{len(names)} scans have no label file, and are left out (a scan without objects needs an empty one): "
        f"{', '.join(names[:5])}{', ...' * (len(names) > 5)}"
    )


def scans_in(folder: Path) -> list[Path]:
    """The scans in ``folder``, or in its folder of scans if it is a data set."""
    inner = _first(folder, (*SCAN_FOLDERS, "velodyne"))
    files = sorted((inner if inner.is_dir() else folder).glob("[!.]*"))
    return [path for path in files if path.suffix.lower() in READERS]


def labels_of(scan: Path) -> Path | None:
    """The label file of a scan that lies in a data set."""
    if scan.absolute().parent.name.lower() not in (*SCAN_FOLDERS, "velodyne"):
        return None
    return files_by_id(_first(scan.absolute().parents[1], (*LABEL_FOLDERS, "label_2")), labels.SUFFIXES).get(scan.stem)


def write_folder(root: PathLike, splits: Mapping[str, Sequence[Scene]]) -> None:
    """Write the coordinates and labels of scenes, by split, into a new folder in the plain layout."""
    root = Path(root)
    for name in ("points", "labels", "ImageSets"):
        (root / name).mkdir(parents=True)
    for split, scenes in splits.items():
        ids = [f"{split}{i:06d}" for i in range(len(scenes))]
        (root / "ImageSets" / f"{split}.txt").write_text("".join(f"{each}\n" for each in ids), encoding="utf-8")
        for scene_id, scene in zip(ids, scenes, strict=True):
            np.save(root / "points" / f"{scene_id}.npy", read_points(scene.scan).xyz)
            labels.write_labels(root / "labels" / f"{scene_id}.txt", scene.boxes, scene.names)


def _first(root: Path, names: Sequence[str]) -> Path:
    """The first of these folders that exists."""
    return next((path for name in names if (path := child(root, name)).is_dir()), root / names[0])


def _parts(root: Path) -> list[Path]:
    """``root``, or else its folders that are data sets: one for each recording, or for each split."""
    if _first(root, LABEL_FOLDERS).is_dir():
        return [root]
    return [path for path in sorted(root.glob("[!.]*")) if path.is_dir() and _first(path, LABEL_FOLDERS).is_dir()]


def _split_parts(root: Path) -> dict[str, Path]:
    parts = [part for part in _parts(root) if part != root]
    return {SPLIT_NAMES[name]: part for part in parts if (name := part.name.lower()) in SPLIT_NAMES}


def _files(root: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Scans and label files by id."""
    scans: dict[str, Path] = {}
    label_files: dict[str, Path] = {}
    for part in _parts(root):
        prefix = "" if part == root else f"{part.name}-"
        scans |= {prefix + name: path for name, path in files_by_id(_first(part, SCAN_FOLDERS), READERS).items()}
        found = files_by_id(_first(part, LABEL_FOLDERS), labels.SUFFIXES)
        label_files |= {prefix + name: path for name, path in found.items() if path.name != labelcloud.SETTINGS}
    return scans, label_files


def _missing_scan(label_file: Path) -> PointCloud:
    folder = _first(label_file.parents[1], SCAN_FOLDERS)
    raise InputError(f"{folder}: no scan named {label_file.stem} with one of the suffixes {', '.join(READERS)}")
