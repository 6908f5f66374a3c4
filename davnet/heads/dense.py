"""TR3D's head: a box and class scores from every seed."""

import math
from dataclasses import dataclass
from typing import Self, override

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from davnet import losses
from davnet.heads.base import HeadConfig, SeedHead
from davnet.heads.box_code import sigmoid_scores
from davnet.layers import OutputLayer
from davnet.structures import Assignment, LossTerms, PointSet, Proposals, Targets, boxes
from davnet.structures.task import Task

_INITIAL_SCORE = 0.01
_LARGEST_LOG = 10.0
"""Keeps a wild prediction's box finite."""


@dataclass(frozen=True)
class DenseOutput:
    """For N seeds."""

    seeds: PointSet
    class_logits: Tensor
    """(B, N, classes), each for a sigmoid of its own."""
    box_codes: Tensor
    """(B, N, 8), or 6 without a yaw: see `decode_boxes`."""


def decode_boxes(codes: Tensor, xyz: Tensor, scale: float = 1.0) -> Tensor:
    """Boxes (..., 7) from ``codes`` (..., 6 or 8) at ``xyz`` (..., 3). The codes' lengths are in units of ``scale``.

    The codes are the centre's offset, the logs of three lengths, and for a yaw ``ln(dy / dx)`` times the sine and the
    cosine of twice that yaw. So a box has one code however it is named, and a square one needs no yaw.
    """
    centres, lengths = xyz + scale * codes[..., :3], scale * codes[..., 3:6].clamp(-_LARGEST_LOG, _LARGEST_LOG).exp()
    if codes.shape[-1] == 6:
        return boxes.join(centres, lengths, torch.zeros_like(centres[..., 0]))
    first, second, third = lengths.unbind(-1)
    aspect = torch.linalg.vector_norm(codes[..., 6:], dim=-1).clamp(max=_LARGEST_LOG).exp()
    dx = (first + second) / (1 + aspect)
    # As in TR3D's code, the second length counts towards the height too.
    sizes = torch.stack([dx, dx * aspect, second + third], dim=-1)
    return boxes.join(centres, sizes, torch.atan2(codes[..., 6], codes[..., 7]) / 2)


class DenseHead(SeedHead[DenseOutput]):
    """Two linear layers on each seed. `DenseHeadConfig` explains the arguments."""

    size_priors: Tensor
    static_shapes = False  # Its box loss picks out the few positives.

    def __init__(
        self,
        channels: int,
        size_priors: Tensor,
        oriented: bool = True,
        scale: float = 1.0,
        most_proposals: int | None = None,
        box_weight: float = 1.0,
        published_distance: bool = False,
    ) -> None:
        super().__init__()
        self.out_channels = channels
        self.scale = scale
        self.most_proposals = most_proposals
        self.box_weight = box_weight
        self.published_distance = published_distance and oriented
        self.register_buffer("size_priors", size_priors, persistent=False)
        self.class_output = OutputLayer(channels, len(size_priors))
        self.box_output = OutputLayer(channels, 8 if oriented else 6)
        for layer in (self.class_output, self.box_output):
            nn.init.normal_(layer.weight, std=0.01)
        nn.init.constant_(self.class_output.bias, math.log(_INITIAL_SCORE / (1 - _INITIAL_SCORE)))

    @override
    def forward(self, seeds: PointSet) -> DenseOutput:
        return DenseOutput(seeds, self.class_output(seeds.features), self.box_output(seeds.features))

    @override
    def decode(self, output: DenseOutput) -> Proposals:
        seeds, (confidence, class_probabilities) = output.seeds, sigmoid_scores(output.class_logits)
        return Proposals(
            boxes=decode_boxes(output.box_codes, seeds.xyz, self.scale),
            confidence=confidence if seeds.real is None else confidence * seeds.real,
            class_probabilities=class_probabilities,
            anchors=seeds.xyz,
            size_priors=self.size_priors[output.class_logits.argmax(dim=-1)],
            features=seeds.features,
            history=seeds.history,
            real=seeds.real,
            levels=seeds.levels,
        )

    @override
    def loss(self, output: DenseOutput, assignment: Assignment, targets: Targets) -> LossTerms:
        positive = assignment.positive
        found = decode_boxes(output.box_codes[positive], output.seeds.xyz[positive], self.scale)
        errors = losses.distance_iou_loss(found, assignment.boxes[positive], self.published_distance)
        return {
            "classification": losses.focal_loss(output.class_logits, assignment),
            "box": self.box_weight * errors.sum() / max(1, len(errors)),
        }


class DenseHeadConfig(HeadConfig):
    """The defaults are TR3D's. It needs no voting, and goes best with `NearestPointsAssignerConfig`."""

    most_proposals: PositiveInt = 1000
    """How many of the most confident boxes go on to the refiner and to NMS."""
    box_weight: NonNegativeFloat = 1.0
    published_distance: bool = False
    """See `distance_iou_loss`."""

    @override
    def build(self, channels: int, task: Task) -> DenseHead:
        settings = self.most_proposals, self.box_weight, self.published_distance
        return DenseHead(channels, task.size_priors(), task.oriented, task.scale, *settings)

    @override
    def proposal_count(self, votes: int) -> int:
        return self.most_proposals

    @override
    def with_proposals(self, count: int) -> Self:
        return self.replace(most_proposals=max(count, self.most_proposals))
