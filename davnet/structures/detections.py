"""What a detector found in a scan, as NumPy arrays in the scan's own frame."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from davnet.structures.names import class_name
from davnet.structures.scene import Floats, Integers


@dataclass(frozen=True, eq=False)
class Detection:
    """One object of `Detections`."""

    box: Floats
    """(7,): ``x y z dx dy dz yaw``."""
    score: float
    label: int
    """The index of its class."""
    name: str
    """The name of its class."""
    rotation: Floats
    """(3, 3): the box's axes, as columns, in the scan's frame."""
    uncertainty: Floats | None = None
    """(7,): the standard deviation of each of the box's numbers, if the model predicts distributions."""


@dataclass(frozen=True, eq=False)
class Detections:
    """The K objects found in one scan, best first.

    Iterating, or indexing with a number, gives `Detection` objects. A slice, a mask or a list of rows gives
    `Detections`.
    """

    boxes: Floats
    """(K, 7)"""
    scores: Floats
    """(K,)"""
    labels: Integers
    """(K,): indices into ``classes``."""
    classes: tuple[str, ...]
    uncertainty: Floats | None = None
    """(K, 7): the standard deviation of each of a box's numbers, if the model predicts distributions."""
    tilt: Floats | None = None
    """(3, 3): if the scan leaned, the rotation that every box makes about its centre, after its yaw."""
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    """The scan's axis that yaw turns about."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(class_name, self.classes)))

    def __len__(self) -> int:
        return len(self.boxes)

    def __iter__(self) -> Iterator[Detection]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Detection: ...
    @overload
    def __getitem__(self, rows: slice | list[int] | NDArray[Any]) -> Self: ...
    def __getitem__(self, rows: Any) -> Detection | Self:
        if isinstance(rows, str | tuple):
            raise TypeError(
                f"index detections by a row, slice or mask, not by {rows!r}; their arrays are .boxes, .scores, "
                ".labels and .names"
            )
        if isinstance(rows, slice | list):
            return self.subset(rows)
        if np.ndim(rows):
            return self.subset(np.asarray(rows))
        if not -len(self) <= (row := operator.index(rows)) < len(self):
            raise IndexError(f"there is no detection {row}: {len(self)} were found")
        one = self.subset([row])
        uncertainty = None if one.uncertainty is None else one.uncertainty[0]
        return Detection(
            one.boxes[0], float(one.scores[0]), int(one.labels[0]), one.names[0], one.rotations[0], uncertainty
        )

    @classmethod
    def from_rows(cls, boxes: Floats, names: Sequence[str], scores: Floats) -> Self:
        """From one box, class name and score for each object, in any order."""
        names = [class_name(name) for name in names]
        classes = tuple(dict.fromkeys(names))
        labels = np.array([classes.index(name) for name in names], dtype=np.int64)
        order = np.argsort(-scores, kind="stable")
        return cls(boxes[order], scores[order], labels[order], classes)

    @property
    def names(self) -> list[str]:
        """Each box's class."""
        return [self.classes[label] for label in self.labels]

    @property
    def rotations(self) -> Floats:
        """(K, 3, 3): each box's axes, as columns, in the scan's frame. They hold more than yaw only if it leaned."""
        cross, yaw = np.cross(np.eye(3), self.up), self.boxes[:, 6, None, None]
        turns: Floats = np.eye(3) + np.sin(yaw) * cross + (1 - np.cos(yaw)) * (cross @ cross)
        return turns if self.tilt is None else self.tilt @ turns

    def subset(self, rows: slice | list[int] | NDArray[Any]) -> Self:
        """The detections that ``rows`` selects: a slice, indices, or a mask (K,)."""
        spread = None if self.uncertainty is None else self.uncertainty[rows]
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], labels=self.labels[rows], uncertainty=spread
        )

    def above(self, score: float) -> Self:
        """The detections that score at least ``score``."""
        return self.subset(self.scores >= score)
