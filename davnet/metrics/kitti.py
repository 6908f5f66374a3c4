"""KITTI's official object detection metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, override

import numpy as np
import torch
from numpy.typing import NDArray
from rich.table import Table
from torch import Tensor

from davnet import ops
from davnet.data.duplicates import are_duplicates
from davnet.data.layouts.kitti import KittiObjects, KittiScene
from davnet.data.layouts.kitti.camera import LEVEL_CAMERA
from davnet.errors import InputError
from davnet.metrics.base import Metric, Scores
from davnet.metrics.matching import Pairs, claim
from davnet.structures.detections import Detections
from davnet.structures.scene import Floats, Scene


class _Class(NamedTuple):
    strict: float
    loose: float
    neighbours: tuple[str, ...] = ()
    """Types so alike that finding one is no mistake."""


class _Difficulty(NamedTuple):
    pixels: int
    occlusion: int
    truncation: float


_CLASSES = {
    "Car": _Class(0.7, 0.5, ("Van",)),
    "Pedestrian": _Class(0.5, 0.25, ("Person_sitting",)),
    "Cyclist": _Class(0.5, 0.25),
}
_DIFFICULTIES = {"easy": _Difficulty(40, 0, 0.15), "moderate": _Difficulty(25, 1, 0.3), "hard": _Difficulty(25, 2, 0.5)}
_LEAST_OVERLAP = min(rules.loose for rules in _CLASSES.values())
_VIEWS = "2d", "bev", "3d"
_SLOTS = 41
_AVERAGED = {"R40": slice(1, None), "R11": slice(None, None, 4)}


@dataclass(frozen=True)
class KittiScores(Scores):
    """What `KittiMetric` gives. The headline is each class's moderate 3D AP."""

    ap: dict[str, dict[str, list[float | None]]]
    """In percent, by measure (such as ``"3d_R40"``), class and difficulty. None, or left out, if nothing is labelled.

    Measures that end in ``_loose`` ask for IoU 0.5 of cars and 0.25 of the others, in place of 0.7 and 0.5.
    """

    @override
    def headline(self) -> dict[str, float]:
        moderate = {(key, name): row[1] for key in ("3d_R40", "3d_R40_loose") for name, row in self.ap[key].items()}
        return {f"{name} {key}": value for (key, name), value in moderate.items() if value is not None}

    @override
    def as_dict(self) -> dict[str, Any]:
        return self.ap

    @override
    def __rich__(self) -> Table:
        table = Table("class", "measure", "IoU")
        for difficulty in _DIFFICULTIES:
            table.add_column(difficulty, justify="right")
        for name in self.ap["3d_R40"]:
            for key in (key for key in self.ap if "R40" in key):
                view, _, *loose = key.split("_")
                values = ("absent" if value is None else f"{value:.1f}" for value in self.ap[key][name])
                table.add_row(name, f"{view} R40", f"{_CLASSES[name][bool(loose)]}", *values)
            table.add_section()
        return table


class KittiMetric(Metric):
    """KITTI's official metric. It needs each frame's camera, and so scenes in KITTI's layout."""

    @override
    def score(self, scenes: Sequence[Scene], detections: Sequence[Detections]) -> KittiScores:
        frames = [scene for scene in scenes if isinstance(scene, KittiScene)]
        if len(frames) < len(scenes):
            raise InputError("KittiMetric needs each frame's camera, so it only scores data in KITTI's layout")
        results = [frame.camera.results(found) for frame, found in zip(frames, detections, strict=True)]
        return kitti_scores([frame.objects for frame in frames], results)


def kitti_frames(scenes: Sequence[Scene]) -> list[KittiScene]:
    """``scenes``, if all are in KITTI's layout and its metric, which sees only the image, suits them; else none."""
    frames = [scene for scene in scenes if isinstance(scene, KittiScene) and not scene.all_round]
    return frames if len(frames) == len(scenes) and any(_is_scorable(frame.objects) for frame in frames) else []


def kitti_scores(labels: Sequence[KittiObjects], results: Sequence[KittiObjects]) -> KittiScores:
    """Score each frame's ``results`` against its ``labels``: in the image, from above, in 3D, and for orientation."""
    if len(labels) != len(results):
        raise InputError(f"there are {len(labels)} frames, and results for {len(results)}")
    if not any(map(_is_scorable, labels)):
        raise InputError(f"none of the {len(labels)} frames has a {', '.join(_CLASSES)} that KITTI's metric counts")
    frames = _Frames([_each_once(each) for each in labels], results)
    ap: dict[str, dict[str, list[float | None]]] = {}
    for name, rules in _CLASSES.items():
        if not frames.truth.named(name).any():
            continue
        measures = [(view, rules.strict, "") for view in _VIEWS] + [
            (view, rules.loose, "_loose") for view in _VIEWS[1:]
        ]
        for view, least, suffix in measures:
            curves = [frames.curves(name, each, view, least) for each in _DIFFICULTIES.values()]
            for row, measure in enumerate([view, "aos"] if view == "2d" else [view]):
                for points, slots in _AVERAGED.items():
                    means = [None if each is None else 100 * float(each[row, slots].mean()) for each in curves]
                    ap.setdefault(f"{measure}_{points}{suffix}", {})[name] = means
    return KittiScores(ap)


class _Frames:
    """All labels in one list and all results in another, with the overlaps of those that share a frame."""

    def __init__(self, labels: Sequence[KittiObjects], results: Sequence[KittiObjects]) -> None:
        self.truth, self.found = _joined(labels), _joined(results)
        self.frame = np.repeat(np.arange(len(labels)), [len(each.names) for each in labels])
        starts = np.cumsum([(0, 0), *((len(a.names), len(b.names)) for a, b in zip(labels, results, strict=True))], 0)
        links, overlaps, covered = [], [], []
        boxes = [torch.from_numpy(LEVEL_CAMERA.lidar_boxes(each.camera_boxes)) for each in (self.truth, self.found)]
        unlabelled = self.truth.named("DontCare")
        for start, end in pairwise(starts):
            truth, found = map(slice, start, end)
            pixels = self.truth.image_boxes[truth], self.found.image_boxes[found]
            iou, inside = _overlaps(*pixels, boxes[0][truth], boxes[1][found])
            near = np.argwhere(iou.max(axis=0) > _LEAST_OVERLAP)
            links.append(near + start)
            overlaps.append(iou[:, near[:, 0], near[:, 1]])
            covered.append(inside[unlabelled[truth]].max(axis=0, initial=0))
        self.pairs = Pairs(*np.concatenate(links).T)
        self.overlaps = dict(zip(_VIEWS, np.hstack(overlaps), strict=True))
        self.in_unlabelled_region = np.concatenate(covered)
        self._of_class = {name: (self.truth.named(name), self.found.named(name)) for name in _CLASSES}
        self._alike = {name: self.truth.named(name, *rules.neighbours) for name, rules in _CLASSES.items()}

    def curves(self, name: str, difficulty: _Difficulty, view: str, least: float) -> Floats | None:
        """(2, 41): precision and orientation similarity, at each recall. None if no label counts."""
        own_truth, own_found = self._of_class[name]
        wanted = own_truth & _within(self.truth, difficulty)
        if not wanted.any():
            return None
        # These, like labels that are not wanted, can use up a match but never count.
        too_small = np.abs(_heights(self.found)) < difficulty.pixels
        counted, scores = own_found & ~too_small, self.found.scores
        usable = (self.overlaps[view] > least) & self._alike[name][self.pairs.label]
        usable &= (counted | too_small)[self.pairs.detection]
        pairs = Pairs(*(side[usable] for side in self.pairs))
        correct, pair_scores = wanted[pairs.label] & counted[pairs.detection], scores[pairs.detection]

        by_score = claim(pairs, self.frame, pair_scores, np.ones((1, len(pair_scores)), bool))[0]
        thresholds = _thresholds(pair_scores[by_score & correct], int(wanted.sum()))
        preference = np.where(too_small[pairs.detection], 0, self.overlaps[view][usable])
        matched = claim(pairs, self.frame, preference, pair_scores >= thresholds[:, None])

        liable = counted & ~((view == "2d") & (self.in_unlabelled_region > least))
        above = liable.sum() - np.searchsorted(np.sort(scores[liable]), thresholds)
        hits, mistakes = (matched & correct).sum(axis=1), above - (matched & liable[pairs.detection]).sum(axis=1)
        similarity = (1 + np.cos(self.truth.alpha[pairs.label] - self.found.alpha[pairs.detection])) / 2
        curves = np.zeros((2, _SLOTS))
        curves[:, : len(thresholds)] = [hits, np.einsum("tp,p->t", matched, correct * similarity)] / np.maximum(
            hits + mistakes, 1
        )
        return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _thresholds(scores: Floats, wanted: int) -> Floats:
    """Of the correct detections' ``scores``, those at which recall is nearest to each multiple of 1/40."""
    kept, target = [], 0.0
    for rank, score in enumerate(np.sort(scores)[::-1].tolist(), start=1):
        if rank == len(scores) or (rank + 1) / wanted - target >= target - rank / wanted:
            kept.append(score)
            target += 1 / (_SLOTS - 1)
    return np.array(kept)


def _overlaps(a: Floats, b: Floats, *boxes: Tensor) -> tuple[Floats, Floats]:
    """The IoU (3, K, D) in each view, and the share (K, D) of each image box ``b`` that each ``a`` covers."""
    a = a[:, None]
    shared = (np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])).clip(min=0).prod(axis=2)
    area_a, area_b = ((box[..., 2:] - box[..., :2]).prod(axis=-1).clip(min=1e-9) for box in (a, b))
    in_space = [iou(*boxes).numpy() for iou in (ops.box_iou_bev, ops.box_iou_3d)]
    return np.stack([shared / (area_a + area_b - shared), *in_space]), shared / area_b


def _each_once(labels: KittiObjects) -> KittiObjects:
    repeats = are_duplicates(LEVEL_CAMERA.lidar_boxes(labels.camera_boxes), labels.names.tolist())
    return labels.subset(~repeats | labels.named("DontCare"))


def _is_scorable(labels: KittiObjects) -> bool:
    return bool((labels.named(*_CLASSES) & _within(labels, _DIFFICULTIES["hard"])).any())


def _within(labels: KittiObjects, limit: _Difficulty) -> NDArray[np.bool_]:
    visible = (labels.occlusion <= limit.occlusion) & (labels.truncation <= limit.truncation)
    return visible & (_heights(labels) > limit.pixels)


def _heights(objects: KittiObjects) -> Floats:
    return objects.image_boxes[:, 3] - objects.image_boxes[:, 1]


def _joined(frames: Sequence[KittiObjects]) -> KittiObjects:
    return KittiObjects(np.concatenate([each.names for each in frames]), np.vstack([each.table for each in frames]))
