"""Choosing a metric and applying it."""

from collections.abc import Sequence

from davnet.errors import InputError
from davnet.metrics.base import Metric, NamedScores, Scores
from davnet.metrics.indoor import IndoorMetric
from davnet.metrics.kitti import KittiMetric, kitti_frames
from davnet.structures.detections import Detections
from davnet.structures.scene import Scene


def default_metric(scenes: Sequence[Scene]) -> Metric:
    """KITTI's metric if it applies to ``scenes``, and plain AP otherwise."""
    return KittiMetric() if kitti_frames(scenes) else IndoorMetric()


def check_metric(metric: object) -> None:
    """Raise unless it is a `Metric` or None."""
    if metric is not None and not isinstance(metric, Metric):
        raise InputError(f"metric must be an instance of a subclass of davnet.metrics.Metric, got {metric!r}")


def score(scenes: Sequence[Scene], detections: Sequence[Detections], metric: Metric | None = None) -> Scores:
    """Score one `Detections` for each scene by ``metric``, or else by `default_metric`."""
    check_metric(metric)
    if len(scenes) != len(detections):
        raise InputError(f"there are {len(scenes)} scenes, and detections for {len(detections)}")
    result = (metric or default_metric(scenes)).score(scenes, detections)
    if isinstance(result, Scores):
        return result
    try:
        return NamedScores({str(name): float(value) for name, value in result.items()})
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{type(metric).__name__}.score must return a dict of numbers, got {result!r}") from None
