"""The plain layout: a folder of scans, one of labels and, optionally, ``ImageSets/SPLIT.txt``."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from davnet.data import labels
from davnet.data.formatted import formatted, own_format
from davnet.data.layouts.base import DatasetSplits, Layout
from davnet.data.layouts.contents import Contents, Entry
from davnet.data.layouts.kitti.layout import KittiLayout
from davnet.data.layouts.listing import files_by_id, raise_faults, some_of
from davnet.data.layouts.parts import LABEL_FOLDERS, SCAN_FOLDERS, find_parts, first_folder, splits_of
from davnet.data.origin import FileScene
from davnet.data.scans import READERS, read_points
from davnet.errors import InputError
from davnet.files import PathLike, as_path
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import PointCloud, Scene


class FolderLayout(Layout):
    """Folders of scans and of labels, in any of the file formats, or a folder of such sets."""

    priority = -50

    def holds(self, root: Path) -> bool:
        """Whether it has such folders, unless they lie deep inside a set in KITTI's layout."""
        depths = [len(part.place) for part in find_parts(root)]
        return bool(depths) and (min(depths) <= 1 or not KittiLayout().holds(root))

    def splits(self, root: Path) -> list[str]:
        """Those that its lists or its folders' names give."""
        return splits_of(find_parts(root))

    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The split's scenes, with files taken to be in metres with z up unless their headers say otherwise."""
        return self.read_splits(root, [split], STANDARD).scenes[0]

    def read_splits(self, root: Path, splits: Sequence[str | None], scan_format: ScanFormat) -> DatasetSplits:
        """Each split's scenes, or all labelled ones for None. A missing scan is only an error when it is read."""
        contents, faults = Contents(root), list[str]()
        found = DatasetSplits(unlisted=contents.outside({"train", "val", "test", *filter(None, splits)}))
        has_scans = any(entry.scan for entry in contents.everything())
        for split in splits:
            found.scenes.append([])
            entries = contents.of_split(split)
            # Where a list says which scans to use, one without labels is an error.
            unlisted_parts = {entry.part for entry in entries if split not in entry.part.lists}
            if message := _without_labels([each for each in contents.everything() if each.part in unlisted_parts]):
                warnings.warn(message, stacklevel=3)
            for entry in entries:
                if entry.labels and labels.is_uncorrected(entry.labels):
                    found.uncorrected.append(entry.labels)
                    continue
                try:
                    found.scenes[-1].append(_scene(entry, scan_format))
                except InputError as error:
                    if has_scans and not entry.scan and entry.part in unlisted_parts:  # Such as classes.txt.
                        warnings.warn(f"{entry.labels} is left out: it has no scan, and holds no labels", stacklevel=3)
                    else:
                        faults.append(str(error))
        raise_faults(list(dict.fromkeys(faults)))
        return found

    def notes(self, root: Path) -> list[str]:
        """Names the scans that have no label file."""
        message = _without_labels(Contents(root).everything())
        return [message] if message else []


def scans_in(folder: Path) -> list[Path]:
    """The scans in ``folder``, or in its folder of scans if it is a data set."""
    inner = first_folder(folder, (*SCAN_FOLDERS, "velodyne"))
    files = sorted((inner if inner.is_dir() else folder).glob("[!.]*"))
    return [path for path in files if path.suffix.lower() in READERS]


def labels_of(scan: Path) -> Path | None:
    """The label file of a scan that lies in a data set."""
    if scan.absolute().parent.name.lower() not in (*SCAN_FOLDERS, "velodyne"):
        return None
    return files_by_id(first_folder(scan.absolute().parents[1], (*LABEL_FOLDERS, "label_2")), labels.SUFFIXES).get(
        scan.stem
    )


def write_folder(root: PathLike, splits: Mapping[str, Sequence[Scene]]) -> None:
    """Write the coordinates and labels of scenes, by split, into a new folder in the plain layout."""
    root = as_path(root)
    for name in ("points", "labels", "ImageSets"):
        (root / name).mkdir(parents=True)
    for split, scenes in splits.items():
        ids = [f"{split}{i:06d}" for i in range(len(scenes))]
        (root / "ImageSets" / f"{split}.txt").write_text("".join(f"{each}\n" for each in ids), encoding="utf-8")
        for scene_id, scene in zip(ids, (each.fetch() for each in scenes), strict=True):
            np.save(root / "points" / f"{scene_id}.npy", read_points(scene.scan).xyz)
            labels.write_labels(root / "labels" / f"{scene_id}.txt", scene.boxes, scene.names)


def _scene(entry: Entry, scan_format: ScanFormat) -> Scene:
    if entry.labels is None:
        raise InputError(
            f"{entry.part.labels / entry.stem}.txt: no such file; a scan without objects needs an empty one"
        )
    own = own_format(entry.scan, scan_format) if entry.scan else scan_format
    scan = formatted(entry.scan or partial(_missing_scan, entry), own)
    return FileScene(scan, labels.read_label_file(entry.labels, own), entry.id)


def _without_labels(entries: Sequence[Entry]) -> str | None:
    if not (names := [entry.scan.name for entry in entries if entry.scan and not entry.labels]):
        return None
    return (
        f"{len(names)} scans have no label file, and are left out (a scan without objects needs an empty one): "
        f"{some_of(names)}"
    )


def _missing_scan(entry: Entry) -> PointCloud:
    raise InputError(f"{entry.part.scans}: no scan named {entry.stem} with one of the suffixes {', '.join(READERS)}")
