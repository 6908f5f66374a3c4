"""Average precision as SUN RGB-D and ScanNet results report it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, override

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from rich.table import Table
from rich.text import Text

from davnet import ops
from davnet.errors import InputError
from davnet.metrics.base import Metric, Scores
from davnet.metrics.truth import corrected_labels
from davnet.structures.detections import Detections
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, Integers, Scene


@dataclass(frozen=True)
class IndoorScores(Scores):
    """What `IndoorMetric` gives."""

    ap: dict[float, dict[str, float]]
    """By IoU threshold and class, in percent. A class with no labelled box is absent."""
    boxes: dict[str, int]
    """How many labelled boxes each class has, absent classes included."""

    def mean_ap(self, threshold: float) -> float:
        """In percent, over the classes that have a labelled box."""
        return float(np.mean(list(self.ap[threshold].values())))

    @override
    def headline(self) -> dict[str, float]:
        return {f"mAP@{threshold:g}": self.mean_ap(threshold) for threshold in self.ap}

    @override
    def as_dict(self) -> dict[str, float | dict[str, float]]:
        """Keys such as ``"AP@0.25"`` and ``"mAP@0.25"``."""
        result: dict[str, float | dict[str, float]] = {}
        for threshold, by_class in self.ap.items():
            result |= {f"AP@{threshold:g}": by_class, f"mAP@{threshold:g}": self.mean_ap(threshold)}
        return result

    @override
    def __rich__(self) -> Table:
        table = Table("class")
        for heading in ("boxes", *(f"AP@{threshold:g}" for threshold in self.ap)):
            table.add_column(heading, justify="right")
        for name, count in self.boxes.items():
            values = (f"{by_class[name]:.1f}" if count else "absent" for by_class in self.ap.values())
            table.add_row(Text(name), str(count), *values)  # Text, since a name is not markup.
        table.add_section()
        table.add_row("mAP", str(sum(self.boxes.values())), *(f"{self.mean_ap(each):.1f}" for each in self.ap))
        return table


class IndoorMetric(Metric):
    """Average precision by class at each 3D IoU threshold, as the area under the precision envelope."""

    thresholds: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = Field(default=(0.25, 0.5), min_length=1)

    @override
    def score(self, scenes: Sequence[Scene], detections: Sequence[Detections]) -> IndoorScores:
        return indoor_scores(scenes, detections, self.thresholds)


@dataclass(frozen=True, eq=False)
class Matches:
    """All D detections of a data set, best first."""

    boxes: dict[str, int]
    """How many labelled boxes each class has."""
    labels: Integers
    """(D,): indices into ``boxes``."""
    scenes: Integers
    """(D,): indices into the scenes."""
    scores: Floats
    """(D,)"""
    correct: dict[float, NDArray[np.bool_]]
    """(D,) for each IoU threshold."""

    def by_class(self, threshold: float) -> Iterator[tuple[str, NDArray[np.bool_], int]]:
        """For each labelled class: its name, which of its detections are correct, and its number of boxes."""
        for label, (name, count) in enumerate(self.boxes.items()):
            if count:
                yield name, self.correct[threshold][self.labels == label], count


def indoor_scores(
    scenes: Sequence[Scene], detections: Sequence[Detections], thresholds: Sequence[float] = (0.25, 0.5)
) -> IndoorScores:
    """Score each scene's ``detections`` against its labels, as `match` pairs them."""
    matches = match(scenes, detections, thresholds)
    ap = {
        threshold: {
            name: 100 * average_precision(correct, count) for name, correct, count in matches.by_class(threshold)
        }
        for threshold in thresholds
    }
    return IndoorScores(ap, matches.boxes)


def match(scenes: Sequence[Scene], detections: Sequence[Detections], thresholds: Sequence[float]) -> Matches:
    """Each detection, best first, is compared with the labelled box of its class that it overlaps most.

    It is correct if their IoU exceeds the threshold and that box is still unclaimed. Names match in any letter case.
    """
    if len(scenes) != len(detections):
        raise InputError(f"there are {len(scenes)} scenes, and detections for {len(detections)}")
    if not any(scene.names for scene in scenes):
        raise InputError(f"none of the {len(scenes)} scenes has a labelled box, so there is nothing to score")
    scenes = corrected_labels(scenes, detections)
    spellings: dict[str, str] = {}
    for names in [*(found.classes for found in detections), *(scene.names for scene in scenes)]:
        for name in names:
            spellings.setdefault(class_key(name), name)
    number = {key: label for label, key in enumerate(spellings)}

    def labels_of(names: Sequence[str]) -> Integers:
        return np.array([number[class_key(name)] for name in names], dtype=np.int64)

    counts = np.zeros(len(number), dtype=np.int64)
    columns = []
    for i in sorted(range(len(scenes)), key=lambda i: scenes[i].id):
        scene, found = scenes[i], detections[i]
        true_labels, labels = labels_of(scene.names), labels_of(found.classes)[found.labels]
        overlap, nearest = _best_overlaps(found.boxes, labels, scene.boxes, true_labels)
        columns.append((found.scores, labels, overlap, nearest + counts.sum(), np.full(len(labels), i)))
        np.add.at(counts, true_labels, 1)
    table = [np.concatenate(column) for column in zip(*columns, strict=True)]
    order = np.argsort(-table[0], kind="stable")
    scores, labels, overlaps, claims, sources = (column[order] for column in table)
    correct = {threshold: _first_claims(claims, overlaps > threshold) for threshold in thresholds}
    return Matches(dict(zip(spellings.values(), counts.tolist(), strict=True)), labels, sources, scores, correct)


def precision_envelope(correct: NDArray[np.bool_]) -> Floats:
    """For detections in order of falling score: the best precision at or after each correct one."""
    precision = np.cumsum(correct) / np.arange(1, len(correct) + 1)
    return np.asarray(np.maximum.accumulate(precision[::-1])[::-1][correct])


def average_precision(correct: NDArray[np.bool_], labelled: int) -> float:
    """From 0 to 1, for ``correct`` (D,) in order of falling score and a class with ``labelled`` boxes."""
    return float(precision_envelope(correct).sum() / labelled)


def _best_overlaps(boxes: Floats, labels: Integers, truth: Floats, true_labels: Integers) -> tuple[Floats, Integers]:
    if len(truth) == 0:
        return np.zeros(len(boxes)), np.zeros(len(boxes), dtype=np.int64)
    iou = ops.box_iou_3d(torch.from_numpy(boxes.astype(np.float64)), torch.tensor(truth)).numpy()
    iou *= labels[:, None] == true_labels
    return iou.max(axis=1), iou.argmax(axis=1)


def _first_claims(claims: Integers, close_enough: NDArray[np.bool_]) -> NDArray[np.bool_]:
    candidates = np.flatnonzero(close_enough)
    correct = np.zeros(len(claims), dtype=bool)
    correct[candidates[np.unique(claims[candidates], return_index=True)[1]]] = True
    return correct
