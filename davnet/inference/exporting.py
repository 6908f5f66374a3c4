"""A detector as a ``torch.export`` program, from a scan's points to its boxes."""

import copy
import itertools
import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from davnet.data import read_points
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.errors import InputError
from davnet.files import PathLike, as_path, atomic_write, reading
from davnet.inference.candidates import Candidates
from davnet.inference.plausibility import check_size
from davnet.inference.pose import Pose, find_pose, restore_boxes, restore_uncertainty
from davnet.inference.preparing import prepare
from davnet.structures.boxes import rotate
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import PointCloud

if TYPE_CHECKING:
    from davnet.models import Detector


def export(detector: "Detector", path: PathLike) -> None:
    """Write a program for the CPU that gives what `Detector.predict` does. `load_program` reads it."""
    path = as_path(path)
    if path.suffix.lower() not in (".pt2", ".pt", ""):
        raise InputError(f"{path}: an exported program is saved as .pt2, and in no other format")
    if not detector.backbone.static_shapes:
        raise InputError("model.backbone has shapes that change with each scan, so it cannot be exported")
    if detector.preprocessing.features and not detector.config.scan_format.column_names():
        raise InputError("a program finds named features by position, so train with --columns, as in x,y,z,speed")
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    with torch.no_grad():
        module = _Program(copy.deepcopy(detector).cpu().eval().requires_grad_(False))
        program = torch.export.export(module, (torch.zeros(100, 6, dtype=torch.float64),), dynamic_shapes=[sizes])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # They hold this machine's paths.
    with atomic_write(path) as file:
        torch.export.save(program, file)


def load_program(path: PathLike) -> nn.Module:
    """From points (N, C) to a dict of ``boxes``, ``scores``, ``labels``, ``rotations`` and any ``uncertainty``.

    Unlike a model file, a program can run code as it loads, so it must come from someone you trust.
    """
    path = as_path(path)
    with reading(path, "an exported program"), path.open("rb") as file:
        return torch.export.load(file).module()


class _Program(nn.Module):
    def __init__(self, detector: "Detector") -> None:
        super().__init__()
        self.detector = detector
        scan_format = detector.config.scan_format
        self.settings = json.dumps([asdict(detector.preprocessing), scan_format.model_dump()], default=dict)
        self.to_their_frame = nn.Buffer(torch.from_numpy(scan_format.their_boxes(np.eye(7))))
        self.to_our_axes = nn.Buffer(torch.from_numpy(scan_format.rotation))

    def forward(self, points: Tensor) -> dict[str, Tensor]:
        rules, to_theirs = self.detector.config.postprocessing, self.to_their_frame
        level, turn = _find_pose(points, self.settings)
        drawn, origin, has_points = _draw_points(points, self.settings, level, turn)
        (found,) = Candidates.of(self.detector, self.detector(drawn[None], auxiliary=False), origin[None], rules)
        rows, scores, labels = rules.rank(found.boxes, found.confidence * has_points, found.class_probabilities)

        rotation = rotate(level.T, turn).T
        boxes = restore_boxes(found.boxes, rotation, turn)
        rotations = level.T @ rotate(torch.eye(3, dtype=torch.float64), boxes[:, 6:]).mT
        results = {
            "boxes": (boxes @ to_theirs)[rows],
            "scores": scores.double(),
            "labels": labels,
            "rotations": (self.to_our_axes.T @ rotations @ self.to_our_axes)[rows],
        }
        if found.uncertainty is not None:
            results["uncertainty"] = (restore_uncertainty(found.uncertainty.double(), rotation) @ to_theirs.abs())[rows]
        return results


def _read(points: Tensor, settings: str) -> tuple[PointCloud, Preprocessing]:
    fields, their_format = json.loads(settings)
    scan_format, preprocessing = ScanFormat(**their_format), Preprocessing(**fields)
    cloud = read_points(points.numpy(), scan_format, preprocessing.features)
    check_size(cloud, preprocessing, scan_format.unit)
    return cloud, preprocessing


# These two are operators so that the program does for each scan what `predict` does. Stored programs call them, so
# their arguments may only be added to.
@torch.library.custom_op("davnet::find_pose", mutates_args=())
def _find_pose(points: Tensor, settings: str) -> tuple[Tensor, Tensor]:
    cloud, preprocessing = _read(points, settings)
    pose = find_pose(cloud.xyz, preprocessing)
    return torch.tensor(np.eye(3) if pose.level is None else pose.level), torch.tensor(pose.turn, dtype=torch.float64)


@_find_pose.register_fake
def _(points: Tensor, settings: str) -> Any:
    return points.new_empty((3, 3), dtype=torch.float64), points.new_empty((), dtype=torch.float64)


@torch.library.custom_op("davnet::draw_points", mutates_args=())
def _draw_points(
    points: Tensor, settings: str, level: Tensor | None = None, turn: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    pose = Pose() if level is None or turn is None else Pose(level.numpy(), turn.item())
    sample, *others = itertools.islice(prepare(*_read(points, settings), pose=pose).samples, 2)
    if others or sample.area is not None:
        raise InputError(
            "these points are far wider than the training scenes, or on several storeys; only Detector.predict "
            "divides a scan"
        )
    return sample.points, torch.from_numpy(sample.origin), torch.tensor(not sample.empty)


@_draw_points.register_fake
def _(points: Tensor, settings: str, level: Tensor | None = None, turn: Tensor | None = None) -> Any:
    preprocessing = Preprocessing(**json.loads(settings)[0])
    drawn = points.new_empty((preprocessing.points, 3 + preprocessing.channels), dtype=torch.float32)
    return drawn, points.new_empty(3, dtype=torch.float64), points.new_empty((), dtype=torch.bool)
