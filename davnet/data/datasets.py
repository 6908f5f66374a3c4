"""Opening a data set, whatever its layout."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard, cast

from davnet.data.duplicates import deduplicate_scenes
from davnet.data.formatted import converted, converted_where_needed
from davnet.data.layouts.base import DatasetSplits, Layout, find_layout
from davnet.data.layouts.listing import SPLIT_NAMES, some_of
from davnet.data.lazy import IndexedData, is_indexed, lazy_scenes, scene_of
from davnet.errors import InputError
from davnet.files import PathLike, as_path
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scene
from davnet.structures.task import Task

type DataSource = PathLike | Iterable[Scene | Sequence[Any]] | IndexedData
"""A folder, scenes, or a torch `Dataset` of them. ``(points, boxes[, names])`` stands for a `Scene`."""


UNFINISHED = ".davnet-unfinished"
"""Marks a folder while it is being prepared."""
_MOST_WARNINGS = 5


def dataset_splits(root: PathLike) -> list[str]:
    """The names of a folder's splits, in lower case and with ``val`` for ``validation``. Empty if it has none."""
    return [_usual_name(split) for split in layout_of(as_path(root)).splits(as_path(root))]


def is_folder(data: object) -> TypeGuard[PathLike]:
    """Whether ``data`` is a path rather than scenes. It need not exist."""
    return isinstance(data, str | os.PathLike)


def is_undivided(data: DataSource) -> bool:
    """Whether ``data`` is a folder without splits."""
    return is_folder(data) and not dataset_splits(data)


def format_for(data: DataSource, scan_format: ScanFormat) -> ScanFormat:
    """The format that ``data`` is read with: ``scan_format``, unless its layout ignores that."""
    return STANDARD if is_folder(data) and layout_of(as_path(data)).verbatim else scan_format


def read_dataset(root: PathLike, split: str = "train", scan_format: ScanFormat = STANDARD) -> list[Scene]:
    """The scenes of one split, or all scenes of an undivided set. Labels are checked now, and scans read later."""
    return read_splits(root, [split], scan_format)[0]


def read_splits(root: PathLike, wanted: Sequence[str], scan_format: ScanFormat = STANDARD) -> list[list[Scene]]:
    """As `read_dataset`, for each of several splits. A warning names the labelled scans that are left out."""
    root = as_path(root)
    layout = layout_of(root)
    splits = layout.splits(root)
    chosen = [_split_named(root, name, splits) for name in wanted]
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = layout.read_splits(root, chosen, STANDARD if layout.verbatim else scan_format)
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

    A `Dataset` is read once now, for its labels, and its scenes read it again whenever they are used.

    ``scan_format`` applies to files and arrays, but never twice. Give a model's ``task`` along with its stored format,
    which then does not apply to `Scene` objects whose boxes fit its classes as they are.
    """
    if isinstance(data, str | os.PathLike):
        return read_dataset(data, split, scan_format)
    if is_indexed(data):
        return lazy_scenes(data, partial(_converted_items, scan_format=scan_format, task=task))
    return _converted_items(cast("Iterable[Any]", data), scan_format, task)


def _converted_items(items: Iterable[Any], scan_format: ScanFormat, task: Task | None) -> list[Scene]:
    scenes, made_by_user = [], []
    for i, item in enumerate(items):
        if isinstance(item, Scene):
            scenes.append(scene_of(item, i))
            made_by_user.append(i)
        else:
            scenes.append(converted(scene_of(item, i), scan_format))
    if not scenes:
        raise InputError("there are no scenes")
    ours = converted_where_needed([scenes[i] for i in made_by_user], scan_format, task)
    for i, scene in zip(made_by_user, ours, strict=True):
        scenes[i] = scene
    return deduplicate_scenes(scenes)


def _usual_name(split: str) -> str:
    return SPLIT_NAMES.get(split.lower(), split.lower())


def _split_named(root: Path, name: str, splits: Sequence[str]) -> str | None:
    """The layout's own name for the split, or None if the set is not divided."""
    split, known = _usual_name(name), {_usual_name(each): each for each in splits}
    if splits and split not in known:
        raise InputError(f"{root}: there is no split {name.lower()!r}, only {', '.join(splits)}")
    return known.get(split)


def _left_out(root: Path, found: DatasetSplits, divided: bool) -> Iterator[str]:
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


def layout_of(root: Path) -> Layout:
    """The layout that recognises ``root``. Raises `InputError` if none does."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if (root / UNFINISHED).exists():
        raise InputError(f"{root}: it is only partly prepared; run 'davnet prepare' again to finish")
    if layout := find_layout(root):
        return layout
    raise InputError(
        f"{root}: expected points/ and labels/, KITTI's training/, or SUN RGB-D or ScanNet as VoteNet or "
        "mmdetection3d prepares them ('davnet prepare' takes their raw releases); for a Layout of your own, import "
        "its module first (--plugin)"
    )
