"""The open family of layouts: the ways in which a folder can hold a data set."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from davnet.data.duplicates import deduplicate_scenes
from davnet.data.formatted import converted
from davnet.errors import InputError
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Scene


@dataclass(frozen=True)
class DatasetSplits:
    """The scenes of some splits of a folder, and the files that were left out, which a warning names."""

    scenes: list[list[Scene]] = field(default_factory=list)
    """For each split, in metres with z up."""
    uncorrected: list[Path] = field(default_factory=list)
    """Label files that were left out for holding a model's boxes."""
    unlisted: list[Path] = field(default_factory=list)
    """A file of each labelled scan that is in none of train, val and test."""


class Layout(ABC):
    """Recognises and reads one kind of folder. Once a subclass is imported, such folders work wherever data is taken.

    It is made without arguments.
    """

    priority: ClassVar[int] = 0
    """Of the layouts that recognise a folder, the highest wins, and a subclass beats its parent. Ours are below 0."""
    verbatim: ClassVar[bool] = False
    """Whether scenes are used exactly as read, as a benchmark's are: no scan format applies, and duplicates stay."""

    @abstractmethod
    def holds(self, root: Path) -> bool:
        """Whether ``root`` is a data set of this kind. It is asked of every folder, so be quick and specific."""

    def splits(self, root: Path) -> list[str]:
        """The names of its splits, such as ``["train", "val"]``. If there are none, training sets val aside."""
        return []

    @abstractmethod
    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The scenes of one of `splits`, or all for None, in the files' own unit and axes.

        Give each an id that is unique in the set, and a path or a function as its scan, so that points are read later.
        """

    def read_splits(self, root: Path, splits: Sequence[str | None], scan_format: ScanFormat) -> DatasetSplits:
        """`read` for each split, converted from ``scan_format``. Override it to convert or filter scenes yourself."""
        found = [list(self.read(root, split)) for split in splits]
        if self.verbatim:
            return DatasetSplits(found)
        for scenes in found:
            _check_scenes(scenes, f"{root}: {type(self).__name__}.read")
        return DatasetSplits(
            [deduplicate_scenes([converted(each, scan_format) for each in scenes]) for scenes in found]
        )

    def notes(self, root: Path) -> list[str]:
        """What `davnet.check` should say about the folder besides."""
        return []


def find_layout(root: Path) -> Layout | None:
    """The layout of ``root``, among the classes that are imported. Raises `InputError` if two have an equal claim."""
    # A class that is defined again, as in a notebook, replaces its namesake.
    kinds = {(kind.__module__, kind.__qualname__): kind for kind in _with_descendants(Layout.__subclasses__())}.values()
    usable = [kind for kind in kinds if not inspect.isabstract(kind)]
    for priority in sorted({kind.priority for kind in usable}, reverse=True):
        matches = [layout for kind in usable if kind.priority == priority and (layout := kind()).holds(root)]
        best = [each for each in matches if sum(isinstance(other, type(each)) for other in matches) == 1]
        if len(best) > 1:
            names = " and ".join(type(each).__name__ for each in best)
            raise InputError(f"{root}: the layouts {names} all recognise it; give one a higher priority")
        if best:
            return best[0]
    return None


def _with_descendants(kinds: list[type[Layout]]) -> Iterator[type[Layout]]:
    for kind in kinds:
        yield kind
        yield from _with_descendants(kind.__subclasses__())


def _check_scenes(scenes: Sequence[object], source: str) -> None:
    ids = set()
    for i, scene in enumerate(scenes):
        if not isinstance(scene, Scene):
            raise InputError(f"{source} must return Scene objects, but item {i} is a {type(scene).__name__}")
        if not scene.id or scene.id in ids:
            raise InputError(f"{source} must give each scene an id of its own, but item {i} has {scene.id!r}")
        ids.add(scene.id)
