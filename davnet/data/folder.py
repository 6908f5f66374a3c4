"""The plain layout: ``points/ID.*``, ``labels/ID.txt`` and, optionally, ``ImageSets/SPLIT.txt``."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from davnet.data.rows import read_labels, write_labels
from davnet.data.scans import READERS, read_points
from davnet.errors import InputError
from davnet.files import PathLike, read_lines
from davnet.scene import PointCloud, Scene

ROW_SUFFIXES = (".txt", ".csv", ".tsv")


def holds(root: Path) -> bool:
    return child(root, "labels").is_dir()


def splits(root: Path) -> list[str]:
    return list(split_lists(root))


def read(root: Path, split: str | None) -> list[Scene]:
    """With ``split=None``, every scan. Scans may be missing until they are read: scoring needs labels alone."""
    scan_folder, label_folder = child(root, "points"), child(root, "labels")
    scans, labels = files_by_id(scan_folder, READERS), files_by_id(label_folder, ROW_SUFFIXES)
    ids = sorted(scans | labels) if split is None else listed_ids(split_lists(root)[split], scans | labels)
    scenes = []
    for scene_id in ids:
        if scene_id not in labels:
            raise InputError(f"{label_folder / scene_id}.txt: no such file; a scan without objects needs an empty one")
        scan = scans.get(scene_id) or partial(_missing_scan, scan_folder, scene_id)
        scenes.append(Scene(scan, *read_labels(labels[scene_id]), id=scene_id))
    return scenes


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
            write_labels(root / "labels" / f"{scene_id}.txt", scene.boxes, scene.names)


def files_by_id(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The folder's files of those kinds, by name without suffix. Hidden files are left out."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in suffixes and files.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {files[path.stem].name} are both named {path.stem}; keep one")
    return files


def read_ids(path: Path) -> dict[str, int]:
    """The ids in a list, each once, with the row that it is on."""
    return {line.strip(' \t,;"'): number for number, line in read_lines(path) if not line.startswith("#")}


def listed_ids(path: Path, known: Collection[str]) -> list[str]:
    ids = []
    for listed, number in read_ids(path).items():
        name = Path(listed)  # Lists often give file names.
        is_file_name = listed not in known and name.suffix.lower() in (*READERS, *ROW_SUFFIXES)
        ids.append(name.stem if is_file_name else listed)
        if ids[-1] not in known:
            raise InputError(f"{path}, row {number}: there is no scan or label file named {listed!r}")
    return list(dict.fromkeys(ids))


def split_lists(root: Path) -> dict[str, Path]:
    return {name.lower(): path for name, path in files_by_id(child(root, "ImageSets"), ROW_SUFFIXES).items()}


def child(root: Path, name: str) -> Path:
    """In any letter case."""
    return next((path for path in root.iterdir() if path.name.lower() == name.lower()), root / name)


def _missing_scan(folder: Path, scene_id: str) -> PointCloud:
    raise InputError(f"{folder}: no scan named {scene_id} with one of the suffixes {', '.join(READERS)}")
