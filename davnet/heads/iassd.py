"""IA-SSD's head: one box for each vote, from the seeds around it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, override

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from davnet import losses
from davnet.config import Config
from davnet.heads.base import Head, HeadConfig
from davnet.heads.box_code import decode_heading, heading_losses, pick, sigmoid_scores
from davnet.layers import BallConfig, BallPooling, MultiScalePooling, OutputLayer, PoolingConfig, SharedMLP, Widths
from davnet.samplers import Sampler
from davnet.samplers.learned import INITIAL_LOGIT
from davnet.samplers.optional import OptionalSampling
from davnet.structures import Assignment, LossTerms, PointSet, Proposals, Targets, Votes, boxes
from davnet.structures.task import Task

_BETA = 1 / 9
_LARGEST_LOG_SIZE = 5.0
"""Keeps an untrained head's boxes finite."""


@dataclass(frozen=True)
class IASSDOutput:
    """For P votes and H heading bins."""

    centres: PointSet
    """The votes, with the features pooled around them."""
    class_logits: Tensor
    """(B, P, classes), each for a sigmoid of its own."""
    offsets: Tensor
    """(B, P, 6): the centre from the vote in units of the template, then the log of each size over the template's."""
    heading_logits: Tensor
    """(B, P, H)"""
    heading_residuals: Tensor
    """(B, P, H, 1), in half bins."""


class IASSDLossWeights(Config):
    """The defaults are the published weights."""

    classification: NonNegativeFloat = 1.0
    box: NonNegativeFloat = 1.0
    corner: NonNegativeFloat = 1.0
    heading_bin: NonNegativeFloat = 0.2
    heading_residual: NonNegativeFloat = 1.0


class IASSDHead(Head[IASSDOutput]):
    """``heading_bins=None`` predicts no yaw. With a ``sampler``, only ``count`` of the votes get a box."""

    size_priors: Tensor
    longest_vote: Tensor

    def __init__(
        self,
        pooling: BallPooling | MultiScalePooling,
        widths: Sequence[int],
        size_priors: Tensor,
        heading_bins: int | None = 12,
        longest_vote: Sequence[float] = (math.inf,) * 3,
        sampler: Sampler | None = None,
        count: int = 0,
        scale: float = 1.0,
        weights: IASSDLossWeights | None = None,
    ) -> None:
        super().__init__()
        self.bins = heading_bins or 0
        self.sampler = sampler
        self.count = count
        self.scale = scale
        self.weights = dict(weights or IASSDLossWeights())
        self.register_buffer("size_priors", size_priors, persistent=False)
        self.register_buffer("longest_vote", torch.tensor(longest_vote), persistent=False)
        self.pooling = pooling
        self.out_channels = pooling.out_channels
        self.class_mlp, self.box_mlp = SharedMLP(self.out_channels, widths), SharedMLP(self.out_channels, widths)
        self.class_output = OutputLayer(widths[-1], len(size_priors))
        self.box_output = OutputLayer(widths[-1], 6 + 2 * self.bins)
        nn.init.constant_(self.class_output.bias, INITIAL_LOGIT)

    @override
    def forward(self, votes: Votes) -> IASSDOutput:
        moves = (votes.xyz - votes.seeds.xyz).clamp(-self.longest_vote, self.longest_vote)
        centres = replace(votes.as_points(), xyz=votes.seeds.xyz + moves)
        if self.sampler is not None:
            centres = self.sampler.keep(centres, self.count)
        around = votes.context or replace(votes.seeds, features=votes.features)
        features = self.pooling(around.xyz, around.features, centres.xyz)
        offsets, headings, turns = self.box_output(self.box_mlp(features)).split([6, self.bins, self.bins], dim=-1)
        class_logits = self.class_output(self.class_mlp(features))
        return IASSDOutput(replace(centres, features=features), class_logits, offsets, headings, turns[..., None])

    @override
    def decode(self, output: IASSDOutput) -> Proposals:
        best, label = output.class_logits.max(dim=-1)
        priors, (shift, stretch) = self.size_priors[label], output.offsets.chunk(2, dim=-1)
        yaw = torch.zeros_like(best)
        if self.bins:
            bin_index = output.heading_logits.argmax(dim=-1)
            turn = pick(output.heading_residuals, bin_index)[..., 0]
            yaw = boxes.wrap_angle(decode_heading(bin_index, turn, self.bins) + self._first_bin())
        sizes = priors * stretch.clamp(-_LARGEST_LOG_SIZE, _LARGEST_LOG_SIZE).exp()
        confidence, class_probabilities = sigmoid_scores(output.class_logits)
        return Proposals(
            boxes=boxes.join(output.centres.xyz + shift * _centre_units(priors), sizes, yaw),
            confidence=confidence,
            class_probabilities=class_probabilities,
            anchors=output.centres.xyz,
            size_priors=priors,
            features=output.centres.features,
            history=output.centres.history,
        )

    @override
    def loss(self, output: IASSDOutput, assignment: Assignment, targets: Targets) -> LossTerms:
        positive, votes = assignment.positive, output.centres.xyz.detach()
        (centres, sizes, yaw), priors = boxes.split(assignment.boxes), self.size_priors[assignment.labels]
        stretch = torch.where(positive[..., None], sizes / priors, 1).log()
        wanted = torch.cat([(centres - votes) / _centre_units(priors), stretch], dim=-1)
        terms = {
            "classification": losses.foreground_loss(output.class_logits, votes, assignment, "target"),
            "box": 6 * losses.regression_loss(output.offsets, wanted, positive, _BETA),  # Summed over the six.
            "corner": losses.corner_loss(self.decode(output).boxes, assignment.boxes, positive, self.scale),
        }
        if self.bins:
            terms |= heading_losses(output.heading_logits, output.heading_residuals, yaw - self._first_bin(), positive)
        return {name: self.weights[name] * term for name, term in terms.items()}

    def _first_bin(self) -> float:
        """Its middle: the bins start at -π."""
        return -math.pi + math.pi / self.bins


class IASSDHeadConfig(HeadConfig, OptionalSampling):
    """The defaults are the published ones, for cars. ``count`` is how many votes get a box."""

    pooling: PoolingConfig = PoolingConfig(
        radius=4.8,
        neighbours=16,
        widths=(256, 256, 512),
        more_scales=(BallConfig(radius=6.4, neighbours=32, widths=(256, 512, 1024)),),
        fuse=(512,),
        offsets_in_radii=False,
    )
    widths: Widths = (256, 256)
    heading_bins: PositiveInt = 12
    """Unused if the task is not oriented."""
    longest_vote: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (3.0, 3.0, 2.0)
    """Along x, y and z, in units of the task's scale."""
    weights: IASSDLossWeights = IASSDLossWeights()

    @override
    def build(self, channels: int, task: Task) -> IASSDHead:
        return IASSDHead(
            pooling=self.pooling.build_pooling(channels),
            widths=self.widths,
            size_priors=task.size_priors(),
            heading_bins=self.heading_bins if task.oriented else None,
            longest_vote=[task.scale * length for length in self.longest_vote],
            sampler=self.build_sampler(channels, task),
            count=self.count or 0,
            scale=task.scale,
            weights=self.weights,
        )

    @override
    def check_votes(self, count: int) -> None:
        self.kept_of(count, "votes")

    @override
    def proposal_count(self, votes: int) -> int:
        return self.count or votes

    @override
    def with_proposals(self, count: int) -> Self:
        return self.replace(count=self.count and max(count, self.count))

    @override
    def suited_side(self) -> float:
        return 0.4 * self.pooling.radius  # The published 4.8 m is for cars, cyclists and pedestrians.


def _centre_units(priors: Tensor) -> Tensor:
    """The template's ground diagonal for x and y, and its height for z."""
    dx, dy, dz = priors.unbind(-1)
    diagonal = dx.hypot(dy)
    return torch.stack([diagonal, diagonal, dz], dim=-1)
