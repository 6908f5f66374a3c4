"""TR3D's assigner."""

import warnings
from collections.abc import Sequence
from typing import override

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from davnet.losses.assignment import Assigner, AssignerConfig
from davnet.losses.masks import squared_centre_distances
from davnet.structures import Assignment, Proposals, Targets
from davnet.structures.names import class_key
from davnet.structures.task import Task


class NearestPointsAssigner(Assigner):
    """Each box takes the ``count`` anchors nearest to its centre, except those that are nearer to another box's.

    Where anchors have levels, it takes them from its class's, of ``class_levels``, or else the coarsest that there is.
    """

    class_levels: Tensor

    def __init__(self, count: int, class_levels: Sequence[int]) -> None:
        super().__init__()
        self.count = count
        self.register_buffer("class_levels", torch.tensor(class_levels), persistent=False)

    @override
    def forward(self, proposals: Proposals, targets: Targets) -> Assignment:
        distances = squared_centre_distances(proposals.anchors.detach(), targets)  # (B, P, K)
        real = torch.ones_like(proposals.confidence, dtype=torch.bool) if proposals.real is None else proposals.real
        allowed = real[..., None]
        if proposals.levels is not None:
            wanted = self.class_levels[targets.labels].minimum(proposals.levels.amax())
            allowed = allowed & (proposals.levels[..., None] == wanted[:, None])
        eligible = torch.where(allowed, distances, torch.inf)
        closest = eligible.topk(min(self.count, eligible.shape[1]), dim=1, largest=False).indices
        taken = torch.zeros_like(eligible, dtype=torch.bool).scatter(1, closest, True) & eligible.isfinite()
        nearest = distances.argmin(dim=2)
        positive = taken.gather(2, nearest[..., None])[..., 0]
        return Assignment.from_indices(targets, nearest, positive, real & ~positive)


class NearestPointsAssignerConfig(AssignerConfig):
    """Few positives for each box, however small it is or empty its centre."""

    count: PositiveInt = 6
    levels: dict[str, NonNegativeInt] = {}  # noqa: RUF012 - Pydantic copies it.
    """The level of each class that is named here."""
    large_from: PositiveFloat = 1.1
    """Any other class has level 1 if its prior is this long or wide, in units of the task's scale, and else level 0."""

    @override
    def build(self, task: Task) -> NearestPointsAssigner:
        named = {class_key(name): level for name, level in self.levels.items()}
        if unknown := named.keys() - set(map(class_key, task.names)):
            warnings.warn(
                f"assigner.levels names classes that the task lacks: {', '.join(sorted(unknown))}", stacklevel=2
            )
        by_size = (int(max(each.size[:2]) >= self.large_from * task.scale) for each in task.classes)
        levels = [named.get(class_key(name), level) for name, level in zip(task.names, by_size, strict=True)]
        return NearestPointsAssigner(self.count, levels)
