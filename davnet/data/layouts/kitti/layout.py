"""``training/{velodyne,calib,label_2}``, and optionally ``image_2``, ``testing/`` and ``ImageSets/``."""

from collections.abc import Sequence
from pathlib import Path

from davnet.data.labels import is_uncorrected
from davnet.data.layouts.base import DatasetSplits, Layout
from davnet.data.layouts.kitti.coverage import is_labelled_all_round
from davnet.data.layouts.kitti.scene import KittiScene
from davnet.data.layouts.listing import files_by_id, listed_ids, look_up, split_lists
from davnet.errors import InputError
from davnet.files import child
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Scene

_SUFFIXES = {"velodyne": ".bin", "calib": ".txt", "label_2": ".txt", "image_2": ".png"}


class KittiLayout(Layout):
    """KITTI's object detection set as it is downloaded, or data of your own in that form."""

    priority = -60
    verbatim = True

    def holds(self, root: Path) -> bool:
        """Whether it has any of KITTI's folders."""
        parts = root, child(root, "training"), child(root, "testing")
        return any(child(part, name).is_dir() for part in parts if part.is_dir() for name in _SUFFIXES)

    def splits(self, root: Path) -> list[str]:
        """Those that have a list. The download has no lists, only ``training/`` and ``testing/``."""
        if not child(root, "testing").is_dir():
            return list(split_lists(root))
        return list(dict.fromkeys([*(split_lists(root) or ["train"]), "test"]))

    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The split's frames, in the lidar's frame."""
        part = _part(root, split)
        folders = {name: child(part, name) for name in _SUFFIXES}
        files = {name: files_by_id(folders[name], [suffix]) for name, suffix in _SUFFIXES.items()}
        known = files["velodyne"] | files["label_2"]
        lists = split_lists(root)
        ids = listed_ids(lists[split], known) if split in lists else sorted(known)

        def files_of(frame: str) -> dict[str, Path]:
            return {name: files[name].get(frame, folders[name] / f"{frame}{end}") for name, end in _SUFFIXES.items()}

        labelled = part.name.lower() != "testing" or folders["label_2"].is_dir()
        all_round = is_labelled_all_round(part)
        return [KittiScene(frame, files_of(frame), labelled, all_round) for frame in ids]

    def read_splits(self, root: Path, splits: Sequence[str | None], scan_format: ScanFormat) -> DatasetSplits:
        """Leaves out the frames whose labels are a model's uncorrected boxes."""
        found = super().read_splits(root, splits, scan_format).scenes
        frames = (scene for scenes in found for scene in scenes if isinstance(scene, KittiScene))
        uncorrected: dict[Scene, Path] = {
            each: path for each in frames if is_uncorrected(path := each.files["label_2"])
        }
        kept = [[scene for scene in scenes if scene not in uncorrected] for scenes in found]
        return DatasetSplits(kept, list(uncorrected.values()), _unlisted_frames(root, splits))


def _part(root: Path, split: str | None) -> Path:
    """``root`` may also be ``training`` or ``testing`` itself."""
    training, testing = child(root, "training"), child(root, "testing")
    if not training.is_dir() and not testing.is_dir():
        return root
    part = testing if split == "test" else training
    if not part.is_dir():
        raise InputError(f"{part}: no such folder, and the split {split!r} is read from there")
    return part


def _unlisted_frames(root: Path, splits: Sequence[str | None]) -> list[Path]:
    training = child(root, "training")
    known = files_by_id(child(training if training.is_dir() else root, "label_2"), [".txt"])
    # The test list numbers the frames of another folder.
    lists = [path for split, path in split_lists(root).items() if split in {"train", "val", *splits} - {"test"}]
    listed = {found for path in lists for _, _, found in look_up(path, known)}
    return [path for path in known.values() if path not in listed] if lists else []
