"""A detector as a ``torch.export`` program, from a scan's points to its boxes."""

import copy
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from davnet.data import read_points
from davnet.data.preprocessing import Preprocessing
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.files import PathLike, atomic_write, reading
from davnet.scan_format import ScanFormat


def export(detector: Detector, path: PathLike) -> None:
    """Write a program for the CPU that gives what `Detector.predict` does. `load_program` reads it."""
    if not detector.backbone.static_shapes:
        raise InputError("model.backbone has shapes that change with each scan, so it cannot be exported")
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    with torch.no_grad():
        module = _Program(copy.deepcopy(detector).cpu().eval().requires_grad_(False))
        program = torch.export.export(module, (torch.zeros(100, 6, dtype=torch.float64),), dynamic_shapes=[sizes])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # They hold this machine's paths.
    with atomic_write(Path(path)) as file:
        torch.export.save(program, file)


def load_program(path: PathLike) -> nn.Module:
    """A module from points (N, C) to a dict of ``boxes``, ``scores``, ``labels`` and any ``uncertainty``.

    Unlike a model file, a program can run code as it loads, so it must come from someone you trust.
    """
    with reading(Path(path), "an exported program"), Path(path).open("rb") as file:
        return torch.export.load(file).module()


class _Program(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        scan_format = detector.config.scan_format
        self.settings = json.dumps([asdict(detector.preprocessing), scan_format.model_dump()])
        self.to_their_frame = nn.Buffer(torch.from_numpy(scan_format.their_boxes(np.eye(7))))

    def forward(self, points: Tensor) -> dict[str, Tensor]:
        rules = self.detector.config.postprocessing
        drawn, origin, has_points = _draw_points(points, self.settings)
        (found,) = self.detector.candidates(self.detector(drawn[None], auxiliary=False), origin[None], rules)
        rows, scores, labels = rules.rank(found.boxes, found.confidence * has_points, found.class_probabilities)
        results = {"boxes": (found.boxes @ self.to_their_frame)[rows], "scores": scores.double(), "labels": labels}
        if found.uncertainty is not None:
            results["uncertainty"] = (found.uncertainty.double() @ self.to_their_frame.abs())[rows]
        return results


# An operator, so that the program draws the very points that `predict` does, anew for each scan.
@torch.library.custom_op("davnet::draw_points", mutates_args=())
def _draw_points(points: Tensor, settings: str) -> tuple[Tensor, Tensor, Tensor]:
    fields, their_format = json.loads(settings)
    scan_format = ScanFormat(**their_format)
    sample = next(Preprocessing(**fields).samples(read_points(points.numpy(), scan_format), unit=scan_format.unit))
    if sample.area is not None:
        raise InputError("these points are far wider than the training scenes, and only Detector.predict tiles them")
    return sample.points, torch.from_numpy(sample.origin), torch.tensor(not sample.empty)


@_draw_points.register_fake
def _(points: Tensor, settings: str) -> Any:
    preprocessing = Preprocessing(**json.loads(settings)[0])
    drawn = points.new_empty((preprocessing.points, 3 + preprocessing.channels), dtype=torch.float32)
    return drawn, points.new_empty(3, dtype=torch.float64), points.new_empty((), dtype=torch.bool)
