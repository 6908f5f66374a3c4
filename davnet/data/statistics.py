"""What the labels and scans say about the task."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from davnet.data.geometry import inside
from davnet.data.scans import read_points
from davnet.data.transforms.cropping import width_of
from davnet.errors import InputError
from davnet.structures.features import PointFeature, as_features
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, Scene
from davnet.structures.task import ObjectClass, Task

FURNITURE_SIDE = 0.75
"""Roughly the mean side, in metres, of the objects that VoteNet's lengths were chosen for."""

_SURVEYED_SCANS, _SURVEYED_POINTS = 16, 20_000
_SCANS_FOR_FEATURES = 64
_MANY_BOXES = 100
"""Among so many boxes, a single one with a yaw is taken for a typing error."""


def class_names(names: Iterable[str]) -> list[str]:
    """The distinct classes, sorted. Names that differ only in case are one class, with its commonest spelling."""
    spellings: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        spellings.setdefault(class_key(name), name)
    return [spellings[key] for key in sorted(spellings)]


def require_boxes(scenes: Sequence[Scene]) -> None:
    """Raises `InputError` if no scene has a box."""
    if not any(scene.names for scene in scenes):
        raise InputError(f"none of the {len(scenes)} scenes has a box, so there is nothing to learn")


def typical_side(scenes: Sequence[Scene]) -> float:
    """The median of the boxes' mean sides, in metres."""
    return float(np.median(np.vstack([scene.boxes for scene in scenes])[:, 3:6].mean(axis=1)))


def derive_task(scenes: Sequence[Scene]) -> Task:
    """The classes in ``scenes`` with their median sizes, whether boxes are turned, and the objects' scale."""
    require_boxes(scenes)
    boxes = np.concatenate([scene.boxes for scene in scenes])
    names = [name for scene in scenes for name in scene.names]
    keys = np.array([class_key(name) for name in names])
    return Task(
        classes=tuple(
            ObjectClass(name=name, size=np.median(boxes[keys == class_key(name), 3:6], axis=0).tolist())
            for name in class_names(names)
        ),
        oriented=bool(np.count_nonzero(boxes[:, 6]) > (len(boxes) >= _MANY_BOXES)),
        scale=typical_side(scenes) / FURNITURE_SIDE,
    )


def measure_features(features: Iterable[PointFeature | str], scenes: Sequence[Scene]) -> tuple[PointFeature, ...]:
    """``features``, with each ``mean`` and ``std`` that is None measured on up to 64 of ``scenes``."""
    wanted = as_features(features)
    if all(feature.is_measured for feature in wanted):
        return wanted
    values: list[list[Floats]] = [[] for _ in wanted]
    for scene in scenes[:: 1 + (len(scenes) - 1) // _SCANS_FOR_FEATURES]:
        cloud = read_points(scene.fetch().scan, features=wanted)
        # Even steps could meet only one beam, or one return of each pulse.
        rows = np.random.default_rng(0).choice(len(cloud), min(len(cloud), _SURVEYED_POINTS), replace=False)
        for parts, feature in zip(values, wanted, strict=True):
            parts.append(cloud.feature(feature)[rows].astype(np.float64).reshape(-1, feature.channels))
    return tuple(_measured(feature, np.concatenate(parts)) for feature, parts in zip(wanted, values, strict=True))


def _measured(feature: PointFeature, values: Floats) -> PointFeature:
    if feature.is_measured:
        return feature
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise InputError(f"the feature {feature.name!r} has no finite value in the scans, so it cannot be scaled")
    mean = feature.mean
    if mean is None and feature.kind == "scalar":
        mean = float(values.mean())
    spread = float(np.sqrt(np.square(values - (mean or 0)).sum(axis=1).mean()))
    is_constant = spread <= 1e-6 * abs(mean or 0)
    return feature.replace(mean=mean, std=feature.std or (1.0 if is_constant else spread))


@dataclass(frozen=True)
class Survey:
    """Measurements of a few labelled scans. Counts and shares are medians."""

    points: int
    on_objects: float
    """The share of a scan's points that lie in a box."""
    width: float
    """The width of the widest scan, in metres."""
    intensity_range: tuple[float, float] | None
    """(0, 1), or the range of the intensities if they exceed that. None unless they vary in every scan."""
    view_axis: int | None
    """0 or 1 if all scans fan out from the origin along x or y, as in a camera's own frame."""


def survey_scans(scenes: Sequence[Scene]) -> Survey:
    """Read up to 16 of the labelled scenes, spread over the set, and measure them."""
    require_boxes(scenes)
    labelled, rows, widths, ends, views = [scene for scene in scenes if scene.names], [], [], [], []
    for scene in (each.fetch() for each in labelled[:: 1 + len(labelled) // _SURVEYED_SCANS]):
        cloud = read_points(scene.scan)
        some = cloud.xyz[:: 1 + len(cloud) // _SURVEYED_POINTS]
        rows.append((len(cloud), inside(some, scene.boxes).any(axis=1).sum() / max(1, len(some))))
        views.append(_view(some))
        widths.append(width_of(cloud.xyz))
        intensity = np.zeros(1) if cloud.intensity is None or not len(cloud) else cloud.intensity
        ends.append(np.percentile(intensity, [1, 99]).tolist())
    points, on_objects = np.median(rows, axis=0).tolist()
    low, high = float(np.min(ends)), float(np.max(ends))
    intensity_range = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high)
    agreement = np.abs(np.mean(views, axis=0))
    view_axis = int(agreement.argmax()) if len(views) >= 5 and agreement.max() > 0.85 else None
    return Survey(int(points), on_objects, max(widths), intensity_range if np.diff(ends).all() else None, view_axis)


def _view(xyz: Floats) -> Floats:
    """(2,): the mean direction of the points from the origin; zeros if that is too far off to be their sensor."""
    distances = np.linalg.norm(xyz[:, :2], axis=1, keepdims=True)
    if len(xyz) == 0 or np.percentile(distances, 2) > width_of(xyz):
        return np.zeros(2)
    return np.asarray((xyz[:, :2] / distances.clip(min=1e-9)).mean(axis=0))


def check_classes(task: Task, scenes: Sequence[Scene]) -> None:
    """Raise `InputError` if the labels have none of the task's classes, and warn of those that only one side has."""
    require_boxes(scenes)
    labelled = {class_key(name): name for name in class_names(name for scene in scenes for name in scene.names)}
    wanted = {class_key(name): name for name in task.names}
    if not labelled.keys() & wanted.keys():
        raise InputError(f"the model's classes are {list(task.names)}, but the labels' are {list(labelled.values())}")
    if unlabelled := [name for key, name in wanted.items() if key not in labelled]:
        warnings.warn(f"these classes have no boxes, and will not be learned: {', '.join(unlabelled)}", stacklevel=4)
    if unwanted := [name for key, name in labelled.items() if key not in wanted]:
        warnings.warn(f"the model lacks these classes, so they are background: {', '.join(unwanted)}", stacklevel=4)
