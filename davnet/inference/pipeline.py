"""Running a detector on prepared scans."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from davnet.inference.candidates import Candidates
from davnet.inference.pose import Pose
from davnet.inference.postprocessing import Postprocessing
from davnet.inference.preparing import Prepared
from davnet.inference.replaying import can_replay, replayed_candidates
from davnet.structures.detections import Detections

if TYPE_CHECKING:
    from davnet.data.transforms.preprocessing import Sample
    from davnet.models import Detector, DetectorOutput

type Observer = Callable[[Sample, DetectorOutput, Tensor], object]
"""Takes a sample, the output for the batch that holds it, and the indices of its proposals that are kept."""

_CLEARLY_BETTER = 1.5


@dataclass(frozen=True, eq=False)
class Result:
    """What `detect` made of one scan."""

    found: Detections
    """In the scan's frame."""
    pose: Pose
    observed: list[Any]
    """What the observer, if there was one, returned for each sample."""
    rows: Tensor
    """(K,): each detection's place among the kept proposals of all the samples."""


def detect(
    detector: "Detector",
    scans: Sequence[Prepared],
    rules: Postprocessing | None = None,
    observe: Observer | None = None,
) -> list[Result]:
    """A batch holds as many samples as there are ``scans``. ``rules`` default to the detector's."""
    rules = rules or detector.config.postprocessing
    waiting = ((i, sample) for i, scan in enumerate(scans) for sample in scan.samples)
    parts: list[list[Candidates]] = [[] for _ in scans]
    observed: list[list[object]] = [[] for _ in scans]
    while batch := list(itertools.islice(waiting, len(scans))):
        points = torch.stack([sample.points for _, sample in batch])
        origins = torch.from_numpy(np.stack([sample.origin for _, sample in batch]))
        if observe is None and can_replay(detector):
            proposed = replayed_candidates(detector, points, origins, rules)
        else:
            output = detector.infer(points)
            proposed = Candidates.of(detector, output, origins.to(detector.device), rules)
        for (i, sample), candidates in zip(batch, proposed, strict=True):
            kept = candidates.rows_to_keep(sample)
            parts[i].append(candidates[kept])
            if observe:
                observed[i].append(observe(sample, output, kept))

    results = []
    for scan, part, seen in zip(scans, parts, observed, strict=True):
        found, rows = Candidates.joined(part).detections(rules, detector.config.task.names)
        result = Result(scan.pose.restore(found), scan.pose, seen, rows)
        if scan.uncleaned is not None:
            (plain,) = detect(detector, [Prepared(Pose(), [scan.uncleaned])], rules, observe)
            result = plain if evidence(plain.found) > _CLEARLY_BETTER * evidence(found) else result
        results.append(result)
    return results


def evidence(found: Detections) -> float:
    """How sure the model is of its best few boxes, from 0 to 1. It is surest of scans like those it learned from."""
    return float(np.square(found.scores[:3]).sum() / 3)
