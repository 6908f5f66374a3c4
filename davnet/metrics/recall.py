"""How much of the objects survives each of a detector's samplers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from rich.table import Table

from davnet import ops
from davnet.data import DataSource
from davnet.errors import InputError
from davnet.metrics.evaluation import scenes_for
from davnet.structures.names import class_key

if TYPE_CHECKING:
    from davnet.models import Detector


@dataclass(frozen=True)
class StageRecall:
    """What one sampler keeps."""

    sampler: str
    points: int
    """Kept in each scene."""
    objects_kept: float
    """The percentage of objects that keep at least one point."""
    on_objects: float
    """The percentage of the kept points that lie on objects."""


@dataclass(frozen=True)
class Recall:
    """What `sampling_recall` gives. `rich.print` shows it as a table."""

    stages: list[StageRecall]
    """The input, then each sampler in the order that they run."""
    objects: int
    """Those with a point in the input. The others are not counted."""

    def __rich__(self) -> Table:
        table = Table("sampler", caption=f"{self.objects} objects have a point in the input")
        for heading in ("points", "objects kept, %", "points on objects, %"):
            table.add_column(heading, justify="right")
        for stage in self.stages:
            table.add_row(stage.sampler, str(stage.points), f"{stage.objects_kept:.1f}", f"{stage.on_objects:.1f}")
        return table


def sampling_recall(
    detector: "Detector", data: DataSource, split: str = "val", *, classes: Sequence[str] | None = None, seed: int = 0
) -> Recall:
    """How many objects keep a point after each sampler, in scenes or in a folder's ``split``.

    It counts the objects of ``classes``, by default the detector's. ``seed`` fixes which points are drawn.
    """
    classes = classes or detector.config.task.names
    wanted, counts = {class_key(name) for name in classes}, []
    for scene in scenes_for(detector, data, split):
        sample = detector.preprocessing.sample(scene.scan, np.random.default_rng(seed))
        if sample.empty:
            continue
        output = detector.infer(sample.points[None])
        boxes = scene.boxes[[class_key(name) in wanted for name in scene.names]] - np.pad(sample.origin, (0, 4))
        inside = ops.points_in_boxes(sample.points[:, :3].double(), torch.from_numpy(boxes))
        samplers = ["input", *(type(step.sampler).__name__ for step in output.sampling_steps())]
        kept = [inside, *(inside[step.source[0].cpu()] for step in output.sampling_steps())]
        counts.append([(len(each), int(each.any(dim=0).sum()), int(each.any(dim=1).sum())) for each in kept])
    totals = np.sum(counts, axis=0).tolist()
    if not counts or not (objects := totals[0][1]):
        raise InputError(f"no labelled object of the classes {', '.join(classes)} holds a point")
    stages = [
        StageRecall(sampler, points // len(counts), 100 * survivors / objects, 100 * on_objects / points)
        for sampler, (points, survivors, on_objects) in zip(samplers, totals, strict=True)
    ]
    return Recall(stages, objects)
