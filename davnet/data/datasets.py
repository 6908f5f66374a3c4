"""Opening a data set, whatever its layout."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeGuard

from davnet.data.duplicates import once_in_scenes
from davnet.data.formatted import converted, converted_where_needed
from davnet.data.labels import is_uncorrected
from davnet.data.layouts import folder, kitti, mmdet3d, scannet, sunrgbd, sunrgbd_trainval
from davnet.data.layouts.listing import SPLIT_NAMES, Reading, files_by_id, look_up, some_of, split_lists
from davnet.errors import InputError
from davnet.files import PathLike, as_path, child
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scene
from davnet.structures.task import Task

type DataSource = PathLike | Iterable[Scene | Sequence[Any]]
"""A folder, or scenes. A tuple ``(points, boxes)`` or ``(points, boxes, names)`` stands for a `Scene`."""


class Layout(Protocol):
    """Each but the plain one, which also takes a scan format, has ``read(root, split)`` for its scenes."""

    def holds(self, root: Path) -> bool: ...

    def splits(self, root: Path) -> list[str]:
        """Empty if the set is not divided."""


# Those with telling names come first: the plain layout's and KITTI's folders also turn up in the others.
_LAYOUTS: tuple[Layout, ...] = (mmdet3d, sunrgbd, scannet, sunrgbd_trainval, folder, kitti)

UNFINISHED = ".davnet-unfinished"
"""Marks a folder while it is being prepared."""
_MOST_WARNINGS = 5


def dataset_splits(root: PathLike) -> list[str]:
    """The names of a folder's splits. Empty if it is not divided."""
    return _layout(as_path(root)).splits(as_path(root))


def is_folder(data: object) -> TypeGuard[PathLike]:
    return isinstance(data, str | os.PathLike)


def is_undivided(data: DataSource) -> bool:
    """Whether it is a folder without splits."""
    return is_folder(data) and not dataset_splits(data)


def format_for(data: DataSource, scan_format: ScanFormat) -> ScanFormat:
    """What ``data`` is read with, when asked for ``scan_format``: a benchmark's layout has its own."""
    return STANDARD if is_folder(data) and _layout(as_path(data)) is not folder else scan_format


def read_dataset(root: PathLike, split: str = "train", scan_format: ScanFormat = STANDARD) -> list[Scene]:
    """The scenes of one split, or all scenes of an undivided set. Labels are checked now, and scans read later."""
    return read_splits(root, [split], scan_format)[0]


def read_splits(root: PathLike, wanted: Sequence[str], scan_format: ScanFormat = STANDARD) -> list[list[Scene]]:
    """As `read_dataset`, for each of several splits. A warning names the labelled scans that are left out."""
    root = as_path(root)
    layout, splits = _layout(root), dataset_splits(root)
    chosen = [_split_named(root, name, splits) for name in wanted]
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = folder.read_splits(root, chosen, scan_format) if layout is folder else _read(layout, root, chosen)
    messages = list({str(each.message): each.message for each in caught}.values())
    if (more := len(messages) - _MOST_WARNINGS) > 0:
        messages[_MOST_WARNINGS:] = [f"{root}: {more} more label files gave warnings"]
    for message in [*messages, *_left_out(root, found, bool(splits))]:
        warnings.warn(message, stacklevel=3)
    for split, scenes in zip(chosen, found.scenes, strict=True):
        if not scenes:
            which = f" in {split!r}" if split else " with labels"
            raise InputError(f"{root}: there are no scenes{which}{', but uncorrected ones' * bool(found.uncorrected)}")
    return found.scenes


def find_scene(root: PathLike, scene_id: str | None = None, scan_format: ScanFormat = STANDARD) -> Scene:
    """The scene of that id in any split, or else the first that has a box, from val if there is one."""
    for split in sorted(dataset_splits(root), key=lambda split: split != "val") or [""]:
        scenes = read_dataset(root, split, scan_format)
        if scene_id is None:
            return next((scene for scene in scenes if scene.names), scenes[0])
        if found := [scene for scene in scenes if scene.id == scene_id]:
            return found[0]
    raise InputError(f"{root}: there is no scene {scene_id!r}; its ids look like {scenes[0].id!r}")


def as_scenes(
    data: DataSource, split: str = "train", scan_format: ScanFormat = STANDARD, *, task: Task | None = None
) -> list[Scene]:
    """Scenes in metres with z up, that all have an id. ``split`` applies to a folder.

    ``scan_format`` applies to files and arrays, but never twice. Give a model's ``task`` along with its stored format,
    which then does not apply to `Scene` objects whose boxes fit its classes as they are.
    """
    if isinstance(data, str | os.PathLike):
        return read_dataset(data, split, scan_format)
    scenes, made_by_user = [], []
    for i, item in enumerate(data):
        if isinstance(item, Scene):
            scenes.append(item if item.id else Scene(item.scan, item.boxes, item.names, f"#{i}"))
            made_by_user.append(i)
        elif isinstance(item, tuple | list) and len(item) in (2, 3):
            scenes.append(converted(Scene(item[0], item[1], item[2] if len(item) == 3 else None, f"#{i}"), scan_format))
        else:
            raise InputError(f"scene #{i}: expected a Scene or (points, boxes, names), got {type(item).__name__}")
    if not scenes:
        raise InputError("there are no scenes")
    ours = converted_where_needed([scenes[i] for i in made_by_user], scan_format, task)
    for i, scene in zip(made_by_user, ours, strict=True):
        scenes[i] = scene
    return once_in_scenes(scenes)


def _split_named(root: Path, name: str, splits: Sequence[str]) -> str | None:
    split = SPLIT_NAMES.get(name.lower(), name.lower())
    if splits and split not in splits:
        raise InputError(f"{root}: there is no split {name.lower()!r}, only {', '.join(splits)}")
    return split if splits else None


def _read(layout: Any, root: Path, splits: Sequence[str | None]) -> Reading:
    """For the benchmarks' layouts. People also keep data of their own in KITTI's."""
    scenes = [layout.read(root, split) for split in splits]
    if layout is not kitti:
        return Reading(scenes)
    label_files = {scene: scene.files["label_2"] for each in scenes for scene in each}
    uncorrected = dict.fromkeys(path for path in label_files.values() if is_uncorrected(path))
    kept = [[scene for scene in each if label_files[scene] not in uncorrected] for each in scenes]
    return Reading(kept, list(uncorrected), _unlisted_frames(root, splits))


def _unlisted_frames(root: Path, splits: Sequence[str | None]) -> list[Path]:
    training = child(root, "training")
    known = files_by_id(child(training if training.is_dir() else root, "label_2"), [".txt"])
    # The test list numbers the frames of another folder.
    lists = [path for split, path in split_lists(root).items() if split in {"train", "val", *splits} - {"test"}]
    listed = {found for path in lists for _, _, found in look_up(path, known)}
    return [path for path in known.values() if path not in listed] if lists else []


def _left_out(root: Path, found: Reading, divided: bool) -> Iterator[str]:
    def named(paths: Sequence[Path]) -> str:
        return some_of([str(path.relative_to(root)) for path in paths])

    if uncorrected := list(dict.fromkeys(found.uncorrected)):
        yield (
            f"{root}: {len(uncorrected)} scans are left out, since their labels are a model's boxes that nobody has "
            f"corrected: {named(uncorrected)}"
        )
    if found.unlisted:
        cause = (
            "are in none of train, val and test (list them in ImageSets/, or name their folder like train_2)"
            if divided
            else "lie in a data set inside this one (move the two side by side, and pass the folder that holds both)"
        )
        yield f"{root}: {len(found.unlisted)} labelled scans are left out, since they {cause}: {named(found.unlisted)}"


def _layout(root: Path) -> Layout:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if (root / UNFINISHED).exists():
        raise InputError(f"{root}: it is only partly prepared; run 'davnet prepare' again to finish")
    for layout in _LAYOUTS:
        if layout.holds(root):
            return layout
    raise InputError(
        f"{root}: expected points/ and labels/, KITTI's training/, or SUN RGB-D or ScanNet as VoteNet or "
        "mmdetection3d prepares them ('davnet prepare' takes their raw releases)"
    )
