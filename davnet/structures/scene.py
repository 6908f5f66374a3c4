"""Scans and labels as users hold them: NumPy arrays in metres, in the scan's own frame."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from davnet.errors import InputError
from davnet.files import PathLike
from davnet.structures.features import PointFeature, as_features, feature_key
from davnet.structures.names import class_name
from davnet.structures.tables import as_floats, feature_columns, full_scale, point_columns

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Table = ArrayLike | Mapping[str, ArrayLike]
"""A row for each point, or columns by name."""


@dataclass(frozen=True, eq=False)
class PointCloud:
    """N points in metres with z up, and what was measured at each."""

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
    features: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    """Further values by name: (N,) for a scalar, or (N, 3) for a vector, which rotates with the points."""

    def __post_init__(self) -> None:
        if not self.features:
            return
        features = {feature_key(name): np.asarray(values, np.float32) for name, values in self.features.items()}
        for name, values in features.items():
            if values.shape not in ((len(self), 3), (len(self),)):
                raise InputError(
                    f"{self.source}: the feature {name!r} must have shape ({len(self)},) or ({len(self)}, 3), "
                    f"got {values.shape}"
                )
        object.__setattr__(self, "features", features)

    def __len__(self) -> int:
        return len(self.xyz)

    def subset(self, keep: NDArray[np.bool_] | Integers) -> Self:
        """The points where ``keep`` (N,) holds, or at those rows."""
        rows = np.flatnonzero(keep) if keep.dtype == np.bool_ else keep.astype(np.int64, copy=False)
        columns = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        kept: dict[str, Any] = {name: column.take(rows, axis=0) for name, column in columns.items()}
        features = {name: values.take(rows, axis=0) for name, values in self.features.items()}
        return replace(self, **kept, features=features)

    def rotated(self, rotation: Floats) -> Self:
        """With points and vector features multiplied by ``rotation`` (3, 3), which may also mirror."""
        features = {name: each @ rotation.T if each.ndim == 2 else each for name, each in self.features.items()}
        return replace(self, xyz=self.xyz @ rotation.T, features=features)

    def feature(self, wanted: PointFeature) -> NDArray[np.float32]:
        """Its values, (N,) or (N, 3). Raises `InputError` if the cloud lacks them, unless it is empty."""
        shape = (len(self), 3) if wanted.kind == "vector" else (len(self),)
        values = self.features.get(wanted.name) if len(self) else np.empty(shape, np.float32)
        if values is None or values.shape != shape:
            held = ", ".join(f"{name} {each.shape}" for name, each in self.features.items()) or "none"
            raise InputError(
                f"{self.source}: the feature {wanted.name!r} is needed, with shape {shape}, but this PointCloud has "
                f"{held}; give it features=, or pass the file or table itself"
            )
        return values

    @classmethod
    def from_array(
        cls,
        array: Table,
        source: str = "points",
        instances: Integers | None = None,
        *,
        names: Sequence[str] | None = None,
        width: int | None = None,
        features: Iterable[PointFeature | str] = (),
    ) -> Self:
        """From rows of x y z, then intensity if there are four columns, or colour if there are six.

        A structured array, data frame or mapping names its columns: x, y, z and any of red, green, blue and intensity.
        For other arrays ``names`` can. An organised scan may be (H, W, C), and a flat array needs its rows' ``width``.
        Other columns are kept only if ``features`` asks for them, and then they must be there.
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
        found = feature_columns(array, source, names, width, as_features(features), len(xyz))
        extra = {name: values[keep].astype(np.float32) for name, values in found.items()}
        instances = None if instances is None else instances[keep]
        return cls(kept, shades, cleaned(intensity), instances, dropped, source, extra)


type Scan = ArrayLike | Table | PathLike | PointCloud | Callable[[], Scan] | Scene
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

    def fetch(self, rng: np.random.Generator | None = None) -> "Scene":
        """A scene whose scan and labels belong together: this one, unless it is read from a `Dataset` at each use.

        ``rng`` then seeds whatever that draws at random.
        """
        return self

    def __repr__(self) -> str:
        return f"Scene(id={self.id!r}, names={self.names})"


@dataclass(frozen=True, eq=False)
class LoadedScene:
    """A scene with its N points in memory, in metres with z up. Transforms take and return these."""

    cloud: PointCloud
    boxes: Floats
    """(K, 7): ``x y z dx dy dz yaw``."""
    names: tuple[str, ...]
    """Each box's class."""
    id: str = ""

    def with_points(self, keep: NDArray[np.bool_] | Integers) -> Self:
        """With only the points that ``keep`` selects: a mask (N,) or indices."""
        return replace(self, cloud=self.cloud.subset(keep))

    def with_boxes(self, keep: NDArray[np.bool_] | Integers) -> Self:
        """With only the boxes that ``keep`` selects: a mask (K,) or indices."""
        rows = np.arange(len(self.boxes))[keep]
        return replace(self, boxes=self.boxes[rows], names=tuple(self.names[row] for row in rows))

    def with_xyz(self, xyz: Floats) -> Self:
        """With its points moved to ``xyz`` (N, 3). Boxes and features stay; `PointCloud.rotated` turns vectors."""
        return replace(self, cloud=replace(self.cloud, xyz=xyz))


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
