"""What a view shows, whether as a page or as a picture."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from davnet.data import read_points
from davnet.data.transforms.preprocessing import ORIGIN_STEP, Sample
from davnet.inference.pipeline import detect
from davnet.inference.preparing import prepare
from davnet.models import Detector, DetectorOutput
from davnet.structures.boxes import corners, rotate, split
from davnet.structures.detections import Detections
from davnet.structures.scene import Floats, Integers, PointCloud, Scene

LABELLED, DETECTED, VOTES = "#1a9850", "#d73027", "#e08214"
MAX_POINTS, MAX_BOXES = 150_000, 1000
"""Beyond these, a random subset of the points is drawn, and only the best detections."""

_MAX_VOTES = 20_000
_EDGES = [edge for i in range(4) for edge in ((i, (i + 1) % 4), (4 + i, 4 + (i + 1) % 4), (i, 4 + i))]


@dataclass(frozen=True, eq=False)
class Curves:
    """The predicted distributions of K detections, over n bins for each of V box variables."""

    names: tuple[str, ...]
    deviations: Floats
    """(K, V, n): each bin's offset from the predicted box, in metres or radians."""
    probabilities: Floats
    """(K, V, n)"""


@dataclass(frozen=True, eq=False)
class Content:
    """Everything that a view draws. Coordinates are the scene's, in metres with z up."""

    title: str
    origin: Floats
    """(3,): subtracted before drawing, since a browser's float32 cannot hold survey coordinates."""
    cloud: PointCloud
    """The points to draw: all of them, or a random subset."""
    total_points: int
    scene: Scene
    found: Detections | None = None
    votes: Floats | None = None
    """(V, 2, 3): each seed, and where it voted."""
    kept: dict[str, Floats] = field(default_factory=dict)
    """The points (N, 3) that each sampler kept."""
    curves: Curves | None = None


@dataclass(frozen=True, eq=False)
class _Intermediates:
    """The intermediate results of one forward pass. The fields are as in `Content`."""

    votes: Floats | None
    kept: dict[str, Floats]
    curves: Curves | None


def gather(
    scene: Scene,
    title: str,
    min_score: float,
    detector: Detector | None = None,
    found: Detections | None = None,
    max_points: int = MAX_POINTS,
) -> Content:
    """The `Content` of ``scene``, with the detections of ``detector``, or else ``found``, above ``min_score``."""
    cloud = read_points(scene.scan, features=detector.preprocessing.features if detector else ())
    shown = cloud.subset(_random_indices(len(cloud), max_points))
    origin = ORIGIN_STEP * np.round(np.median(shown.xyz, axis=0) / ORIGIN_STEP) if len(shown) else np.zeros(3)
    content = Content(title, origin, shown, len(cloud), scene, found)
    if detector:
        content = _with_predictions(content, detector, cloud)
    if content.found is None:
        return content
    return replace(content, found=content.found.above(min_score).subset(slice(MAX_BOXES)))


def segments(boxes: Floats, tilt: Floats | None = None) -> Floats:
    """Line segments (15 K, 2, 3) for ``boxes`` (K, 7): the edges, and an arrow on top along the heading.

    ``tilt`` (3, 3) rotates each box about its centre.
    """
    centres, sizes, yaw = split(torch.from_numpy(boxes)[:, None])
    marks = torch.tensor([[0, 0, 0.5], [0.5, 0, 0.5], [0.3, 0.15, 0.5], [0.3, -0.15, 0.5]], dtype=torch.float64)
    arrows = (centres + rotate(marks * sizes, yaw))[:, [(0, 1), (1, 2), (1, 3)]]
    lines = np.concatenate([corners(torch.from_numpy(boxes)).numpy()[:, _EDGES], arrows.numpy()], axis=1)
    if tilt is not None:
        lines = boxes[:, None, None, :3] + (lines - boxes[:, None, None, :3]) @ tilt.T
    return lines.reshape(-1, 2, 3)


def _random_indices(count: int, most: int) -> Integers:
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def _with_predictions(content: Content, detector: Detector, cloud: PointCloud) -> Content:
    """``content`` with the detections of ``detector``, and its votes, sampled points and distributions."""

    def observe(sample: Sample, output: DetectorOutput, rows: Tensor) -> _Intermediates:
        spread, kept = detector.spread(output), {}
        for number, step in enumerate(output.sampling_steps(), start=1):
            name = f"{number}. {type(step.sampler).__name__.removesuffix('Sampler')}, {step.source.shape[1]:,} points"
            kept[name] = sample.points[step.source[0].cpu(), :3].numpy() + sample.origin
        votes = curves = None
        if output.votes and not sample.empty:
            votes = torch.stack([output.votes.seeds.xyz[0], output.votes.xyz[0]], dim=1).cpu().numpy() + sample.origin
        if spread:
            tables = (each[0, rows].cpu().numpy() for each in (spread.deviations, spread.probabilities))
            curves = Curves(spread.names, *tables)
        return _Intermediates(votes, {} if sample.empty else kept, curves)

    (result,) = detect(detector, [prepare(cloud, detector.preprocessing)], observe=observe)

    def subsampled(parts: list[Floats]) -> Floats:
        joined = np.concatenate(parts)
        return np.asarray(joined[_random_indices(len(joined), _MAX_VOTES)] @ result.pose.rotation)

    content = replace(content, found=result.found)
    if curves := [each.curves for each in result.observed if each.curves]:
        tables = np.concatenate([[each.deviations, each.probabilities] for each in curves], axis=1)
        content = replace(content, curves=Curves(curves[0].names, *tables[:, result.rows.numpy()]))
    if votes := [each.votes for each in result.observed if each.votes is not None]:
        content = replace(content, votes=subsampled(votes))
    stages = [each.kept for each in result.observed]
    names = dict.fromkeys(name for kept in stages for name in kept)
    return replace(content, kept={name: subsampled([each[name] for each in stages if name in each]) for name in names})
