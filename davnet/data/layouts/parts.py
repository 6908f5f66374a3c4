"""The parts of a plain data set: each pair of a folder of scans and a folder of labels, and what divides it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from davnet.data.layouts.listing import LISTS_FOLDER, SPLIT_NAMES, own_lists, split_lists

# Ours and OpenPCDet's names come first, then labelCloud's and SUSTechPOINTS'.
SCAN_FOLDERS = "points", "pointclouds", "lidar", "scans"
LABEL_FOLDERS = "labels", "label"
INPUT_FOLDERS = *SCAN_FOLDERS, *LABEL_FOLDERS, LISTS_FOLDER.lower()
_KITTI_FOLDERS = "velodyne", "label_2", "calib", "image_2"
_DEEPEST, _DEEPEST_IN_A_SET = 3, 8
"""How many folders down parts are looked for. The first spares searching all of a folder that is no data set."""


@dataclass(frozen=True, eq=False)
class Part:
    """One folder of scans with its folder of labels."""

    scans: Path
    """It may not exist: scoring saved results needs labels alone."""
    labels: Path
    place: tuple[str, ...] = ()
    """The folders that tell it from other parts, such as ``("train", "monday")``."""
    lists: Mapping[str, Path] = field(default_factory=dict)
    """The lists of ids that apply to it, by split."""
    split: str | None = None
    """The split of those of its scans that no list names."""
    used: bool = True
    """False if it lies inside another part, as a backup does."""


def find_parts(root: Path) -> list[Part]:
    """The parts under ``root``. Empty if it is no plain data set."""
    if not any(_walk(root, (), _DEEPEST)):
        return []
    parts = list(_walk(root, (), _DEEPEST_IN_A_SET))
    root_lists, named = split_lists(root), _splits_by_name(parts)
    has_val = "val" in named.values() and not root_lists
    filled = {part.place for part in parts if any(path.is_file() for path in part.labels.glob("[!._]*"))}
    for i, part in enumerate(parts):
        split = next((named[name] for name in part.place if name in named), None)
        lists = root_lists or (_nearest_lists(root, part) if split in (None, "train") else {})
        nested = any(part.place[:depth] in filled for depth in range(len(part.place)))
        used = not nested or (has_val and part.place[-1] in named)
        parts[i] = replace(part, lists=lists, split=None if split in lists else split, used=used)

    # A recording that says nothing of splits, among others that do, is training data. Beside train/ it may not be.
    used_parts = [part for part in parts if part.used]
    if splits_of(used_parts) and not any(part.split == "train" for part in used_parts):
        return [part if part.lists or part.split else replace(part, split="train") for part in parts]
    return parts


def splits_of(parts: Sequence[Part]) -> list[str]:
    """The splits that the used parts' lists and folder names give, each once."""
    return list(dict.fromkeys(split for part in parts if part.used for split in (*part.lists, part.split) if split))


def is_among_inputs(path: Path, root: Path) -> bool:
    """Whether ``path`` is, or is in, a folder that scans, labels or lists are read from, or would be if made."""
    real, real_root = path.resolve(), root.resolve()
    inside = real.relative_to(real_root).parts if real.is_relative_to(real_root) else ()
    if any(name.lower() in (*INPUT_FOLDERS, *_KITTI_FOLDERS) for name in inside):
        return True
    return any(real.is_relative_to(folder.resolve()) for folder in input_folders(root))


def input_folders(root: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    """The folders that hold the scans, labels and lists of a plain data set, or of one in KITTI's layout."""
    for path in _subfolders(root):
        if path.name.lower() in (*INPUT_FOLDERS, *_KITTI_FOLDERS):
            yield path
        elif depth:
            yield from input_folders(path, depth - 1)


def first_folder(root: Path, names: Sequence[str]) -> Path:
    """The first of these folders that exists, in any letter case."""
    return _first(_subfolders(root), names) or root / names[0]


def _walk(folder: Path, place: tuple[str, ...], deepest: int) -> Iterator[Part]:
    inner = _subfolders(folder)
    scans, labels = _first(inner, SCAN_FOLDERS), _first(inner, LABEL_FOLDERS)
    if labels and (scans or len(place) <= 1):
        yield Part(scans or folder / SCAN_FOLDERS[0], labels, place)
    if labels and scans:  # As in points/train/ and labels/train/.
        twins = [path for path in _subfolders(labels) if (scans / path.name).is_dir()]
        yield from (Part(scans / path.name, path, (*place, path.name)) for path in twins)
    if len(place) < deepest:
        for path in inner:
            if path.name.lower() not in INPUT_FOLDERS and not _leads_back(path):
                yield from _walk(path, (*place, path.name), deepest)


def _leads_back(path: Path) -> bool:
    return path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())


def _splits_by_name(parts: Sequence[Part]) -> dict[str, str]:
    """The folders that are named for a split.

    train_day2 is one only where the set is clearly divided by name, since train_station is just a recording.
    """
    names = {name for part in parts for name in part.place}
    found = {}
    for name in names:
        words = [re.sub("(data)?(set|split)?$", "", word) for word in re.findall(r"[^\W\d_]+", name.lower())]
        splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        if len(splits) == 1:
            found[name] = splits.pop()
    divided = any(name.lower() in SPLIT_NAMES for name in names) or {"train", "val"} <= set(found.values())
    return found if divided else {}


def _nearest_lists(root: Path, part: Part) -> dict[str, Path]:
    folders = (root.joinpath(*part.place[:depth]) for depth in range(len(part.place), 0, -1))
    return next((lists for folder in folders if folder.is_dir() and (lists := own_lists(folder))), {})


def _first(folders: Sequence[Path], names: Sequence[str]) -> Path | None:
    return next((path for name in names for path in folders if path.name.lower() == name), None)


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(each) for each in entries if each.is_dir() and not each.name.startswith("."))
    except PermissionError:  # Such as a drive's lost+found.
        return []
