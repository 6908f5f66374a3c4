"""SUN RGB-D as VoteNet's MATLAB step leaves it: ``depth/ID.mat``, with ``label_v1/`` and ``label/``."""

from pathlib import Path

from davnet.data.layouts import sunrgbd
from davnet.data.layouts.base import Layout
from davnet.data.layouts.listing import files_by_id, read_ids
from davnet.errors import InputError
from davnet.files import read_lines, reading
from davnet.structures.scene import Scene, checked_boxes

_LABEL_FOLDERS = "label_v1", "label"


class SunRGBDTrainvalLayout(Layout):
    """SUN RGB-D as VoteNet's MATLAB step leaves it."""

    priority = -40
    verbatim = True

    def holds(self, root: Path) -> bool:
        """Whether it has a folder of labels beside ``depth/``."""
        labels = _label_folder(root)
        return labels.is_dir() and any((labels.parent / "depth").glob("*.mat"))

    def splits(self, root: Path) -> list[str]:
        """Those that have a ``SPLIT_data_idx.txt``."""
        return [path.name.partition("_")[0] for path in sorted(_label_folder(root).parent.glob("*_data_idx.txt"))]

    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The frames in the split's list, or all of them."""
        labels = _label_folder(root)
        ids = list(files_by_id(labels.parent / "depth", [".mat"]))
        if split:
            with reading(path := labels.parent / f"{split}_data_idx.txt", "a list of frame numbers"):
                ids = [f"{int(each):06d}" for each in read_ids(path)]
        return [_read_scene(labels / f"{each}.txt") for each in ids]


def _label_folder(root: Path) -> Path:
    """Published scores use v1 labels, so those win unless ``root`` is itself a folder of labels."""
    if root.resolve().name in _LABEL_FOLDERS:
        return root.resolve()
    base = root / "sunrgbd_trainval" if (root / "sunrgbd_trainval").is_dir() else root
    return next((base / name for name in _LABEL_FOLDERS if (base / name).is_dir()), base / _LABEL_FOLDERS[0])


def _read_scene(path: Path) -> Scene:
    rows, names = {}, []
    for number, line in read_lines(path):
        name, *fields = line.split()
        if name not in sunrgbd.TASK.names:
            continue
        try:
            values = [float(field) for field in fields]
            if len(values) != 12:
                raise ValueError(f"the row has {len(values)} numbers")
        except ValueError as error:
            raise InputError(
                f"{path}, row {number}: {error}; expected 12 after the class, got {line[:200]!r}"
            ) from None
        rows[number] = sunrgbd.box_of(values[4:7], values[7:10], values[10:])
        names.append(name)
    boxes = checked_boxes(list(rows.values()), lambda i: f"{path}, row {list(rows)[i]}")
    return Scene(path.parents[1] / "depth" / f"{path.stem}.mat", boxes, names, path.stem)
