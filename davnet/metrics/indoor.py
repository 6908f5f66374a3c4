"""Average precision as SUN RGB-D and ScanNet results report it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from rich.table import Table
from rich.text import Text

from davnet import ops
from davnet.errors import InputError
from davnet.scene import Detections, Floats, Integers, Scene


@dataclass(frozen=True)
class IndoorScores:
    ap: dict[float, dict[str, float]]
    """By IoU threshold and class, in percent. A class with no labelled box is absent."""
    boxes: dict[str, int]
    """How many labelled boxes each class has, absent classes included."""

    def mean_ap(self, threshold: float) -> float:
        return float(np.mean(list(self.ap[threshold].values())))

    def headline(self) -> dict[str, float]:
        return {f"mAP@{threshold:g}": self.mean_ap(threshold) for threshold in self.ap}

    def as_dict(self) -> dict[str, float | dict[str, float]]:
        """Keys such as ``"AP@0.25"`` and ``"mAP@0.25"``."""
        result: dict[str, float | dict[str, float]] = {}
        for threshold, by_class in self.ap.items():
            result |= {f"AP@{threshold:g}": by_class, f"mAP@{threshold:g}": self.mean_ap(threshold)}
        return result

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


def indoor_scores(
    scenes: Sequence[Scene], detections: Sequence[Detections], thresholds: Sequence[float] = (0.25, 0.5)
) -> IndoorScores:
    """Score each scene's ``detections`` against its labels. Class names match in any letter case.

    Each detection, best first, is compared with the labelled box of its class that it overlaps most. It is
    correct if their IoU exceeds the threshold and that box is still unclaimed.
    """
    if len(scenes) != len(detections):
        raise InputError(f"there are {len(scenes)} scenes, and detections for {len(detections)}")
    if not any(scene.names for scene in scenes):
        raise InputError(f"none of the {len(scenes)} scenes has a labelled box, so there is nothing to score")
    spellings: dict[str, str] = {}
    for names in [*(found.classes for found in detections), *(scene.names for scene in scenes)]:
        for name in names:
            spellings.setdefault(name.casefold(), name)
    number = {key: label for label, key in enumerate(spellings)}

    def labels_of(names: Sequence[str]) -> Integers:
        return np.array([number[name.casefold()] for name in names], dtype=np.int64)

    counts = np.zeros(len(number), dtype=np.int64)
    columns = []
    for scene, found in sorted(zip(scenes, detections, strict=True), key=lambda pair: pair[0].id):
        true_labels, labels = labels_of(scene.names), labels_of(found.classes)[found.labels]
        overlap, nearest = _best_overlaps(found.boxes, labels, scene.boxes, true_labels)
        columns.append((found.scores, labels, overlap, nearest + counts.sum()))
        np.add.at(counts, true_labels, 1)
    scores, labels, overlaps, claims = map(np.concatenate, zip(*columns, strict=True))

    ap: dict[float, dict[str, float]] = {threshold: {} for threshold in thresholds}
    for label, name in enumerate(spellings.values()):
        own = np.flatnonzero(labels == label)
        own = own[np.argsort(-scores[own], kind="stable")]
        for threshold in thresholds if counts[label] else ():
            correct = _first_claims(claims[own], overlaps[own] > threshold)
            ap[threshold][name] = 100 * average_precision(correct, counts[label])
    return IndoorScores(ap, dict(zip(spellings.values(), counts.tolist(), strict=True)))


def average_precision(correct: NDArray[np.bool_], labelled: int) -> float:
    """The area under the precision envelope, for detections in order of falling score."""
    precision = np.cumsum(correct) / np.arange(1, len(correct) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[correct].sum() / labelled)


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
