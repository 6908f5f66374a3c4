"""Scans, labels and results as users hold them: NumPy arrays in metres, in the scan's own frame."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from davnet.errors import InputError
from davnet.files import PathLike
from davnet.structures.names import class_name
from davnet.structures.tables import as_floats, full_scale, point_columns

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Table = ArrayLike | Mapping[str, ArrayLike]
"""A row for each point, or columns by name."""


@dataclass(frozen=True, eq=False)
class PointCloud:
    xyz: Floats
    """(N, 3), all finite."""
    colour: NDArray[np.float32] | None = None
    """(N, 3): red, green and blue from 0 to 1."""
    intensity: NDArray[np.float32] | None = None
    """(N,)"""
    instances: Integers | None = None
    """(N,): where points are labelled, a number for each object; -1 off objects."""
    dropped: int = 0
    """How many points were left out for not being finite, or as beams with no return."""
    source: str = "points"
    """What messages call these points."""

    def __len__(self) -> int:
        return len(self.xyz)

    def subset(self, keep: NDArray[np.bool_] | Integers) -> Self:
        """The points where ``keep`` (N,) holds, or at those rows."""
        rows = np.flatnonzero(keep) if keep.dtype == np.bool_ else keep.astype(np.int64, copy=False)
        columns = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        kept: dict[str, Any] = {name: column.take(rows, axis=0) for name, column in columns.items()}
        return replace(self, **kept)

    @classmethod
    def from_array(
        cls,
        array: Table,
        source: str = "points",
        instances: Integers | None = None,
        *,
        names: Sequence[str] | None = None,
        width: int | None = None,
    ) -> Self:
        """From rows of x y z, then intensity if there are four columns, or colour if there are six.

        A structured array, data frame or mapping names its columns: x, y, z and any of red, green, blue and intensity.
        For other arrays ``names`` can. An organised scan may be (H, W, C), and a flat array needs its rows' ``width``.
        """
        xyz, colour, intensity = point_columns(array, source, names, width)
        keep = slice(None) if np.isfinite(xyz).all() else np.isfinite(xyz).all(axis=1)
        kept = np.ascontiguousarray(xyz[keep])
        if dropped := len(xyz) - len(kept):
            warnings.warn(f"{source}: dropped {dropped} points that are not finite, or masked", stacklevel=2)

        def cleaned(values: Floats | None) -> NDArray[np.float32] | None:
            return None if values is None else np.nan_to_num(values[keep].astype(np.float32), posinf=0, neginf=0)

        shades = cleaned(colour)
        if shades is not None and shades.min(initial=0) < 0:
            shades = None  # These are normals.
        if shades is not None:
            shades /= full_scale(float(shades.max(initial=0)))
        return cls(kept, shades, cleaned(intensity), None if instances is None else instances[keep], dropped, source)


type Scan = ArrayLike | PathLike | PointCloud | Callable[[], PointCloud] | Scene
"""Points, or the file, function or scene to get them from when they are needed."""


class Scene:
    """A scan and its labelled boxes. A data set is a list of these.

    ``boxes`` has rows of ``x y z dx dy dz yaw``, or of the first six for axis-aligned boxes. ``names`` gives
    each box's class, as text or a number; without it they are all ``"object"``.
    ``id`` names the scene in messages and results.
    """

    def __init__(self, scan: Scan, boxes: ArrayLike = (), names: Iterable[Any] | None = None, id: str = "") -> None:
        self.scan: Scan = scan.scan if isinstance(scan, Scene) else scan
        self.id = id
        source = f"scene {id}".strip()
        self.boxes = checked_boxes(boxes, lambda row: f"{source}, box {row}")
        given = ["object"] * len(self.boxes) if names is None else list(names)
        if isinstance(names, str | bytes) or len(given) != len(self.boxes):
            raise InputError(f"{source}: expected a list of {len(self.boxes)} class names, got {names!r}")
        self.names = tuple(class_name(name, f"{source}, box {row}") for row, name in enumerate(given))

    def __repr__(self) -> str:
        return f"Scene(id={self.id!r}, names={self.names})"


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one scan, best first."""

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

    def subset(self, rows: slice | NDArray[Any]) -> Self:
        spread = None if self.uncertainty is None else self.uncertainty[rows]
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], labels=self.labels[rows], uncertainty=spread
        )

    def above(self, score: float) -> Self:
        """Those that score at least ``score``."""
        return self.subset(self.scores >= score)


def checked_boxes(boxes: ArrayLike, locate: Callable[[int], str]) -> Floats:
    """``boxes`` as (K, 7). ``locate`` says where a row came from, for the error if it is not a box."""
    rows = as_floats(boxes, locate(0))
    if rows.size == 0:
        return np.empty((0, 7))
    if rows.ndim != 2 or rows.shape[1] not in (6, 7):
        raise InputError(f"{locate(0)}: expected rows of x y z dx dy dz [yaw], got shape {rows.shape}")
    faults = {
        "a box must be finite, and not masked": ~np.isfinite(rows).all(axis=1),
        "a box's sizes must be above zero": (rows[:, 3:6] <= 0).any(axis=1),
    }
    for rule, broken in faults.items():
        if broken.any():
            row = int(broken.argmax())
            raise InputError(f"{locate(row)}: {rule}, got {rows[row].tolist()}")
    return np.hstack([rows, np.zeros((len(rows), 7 - rows.shape[1]))])
