"""Where a labelled box was read from, so that messages can point at it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from davnet.data.duplicates import are_duplicates
from davnet.scene import Floats, Scan, Scene


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The K boxes of one file."""

    path: Path
    boxes: Floats
    """(K, 7)"""
    names: Sequence[str]
    rows: Sequence[int]
    """Each box's row in the file, or its number among the objects in JSON, from 1."""

    def place(self, box: int) -> str:
        return f"{self.path}, {'object' if self.path.suffix.lower() == '.json' else 'row'} {self.rows[box]}"

    def each_once(self) -> Self:
        """Without the boxes that repeat an earlier one, which a warning names."""
        repeats = are_duplicates(self.boxes, self.names)
        if not repeats.any():
            return self
        others = f", as do {repeats.sum() - 1} more" * bool(repeats.sum() > 1)
        warnings.warn(
            f"{self.place(int(repeats.argmax()))}: this box duplicates an earlier one{others}; each counts once",
            stacklevel=3,
        )
        kept = np.flatnonzero(~repeats)
        return replace(
            self, boxes=self.boxes[kept], names=[self.names[i] for i in kept], rows=[self.rows[i] for i in kept]
        )


class FileScene(Scene):
    """A scene that remembers its label file."""

    def __init__(self, scan: Scan, labels: LabelFile, id: str = "") -> None:
        super().__init__(scan, labels.boxes, labels.names, id)
        self.labels = labels


def place_of(scene: Scene, box: int) -> str:
    """The file and row of a scene's ``box``, if it has them."""
    if isinstance(scene, FileScene) and len(scene.labels.rows) == len(scene.names):
        return scene.labels.place(box)
    return f"box {box + 1} of {scene.id or 'a scene'}"


def first_few(items: Sequence[str], most: int = 5, separator: str = "; ") -> str:
    return separator.join([*items[:most], *[f"and {len(items) - most} more"] * (len(items) > most)])
