"""VoteNet's proposal head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self, override

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from davnet import losses
from davnet.config import METRES, Config
from davnet.heads.base import Head, HeadConfig
from davnet.heads.box_code import decode_heading, decode_size, encode_size, heading_losses, pick
from davnet.layers import OutputLayer, SetAbstraction, SetAbstractionConfig, SharedMLP, Widths
from davnet.samplers import FarthestPointSampler
from davnet.structures import Assignment, LossTerms, PointSet, Proposals, Targets, Votes, boxes
from davnet.structures.task import Task


@dataclass(frozen=True)
class VoteNetOutput:
    """For P clusters, H heading bins and S classes. Each class has one size template."""

    clusters: PointSet
    objectness_logits: Tensor
    """(B, P, 2): background, then object."""
    centres: Tensor
    """(B, P, 3), in metres."""
    heading_logits: Tensor
    """(B, P, H)"""
    heading_residuals: Tensor
    """(B, P, H, 1), in half bins."""
    size_logits: Tensor
    """(B, P, S)"""
    size_residuals: Tensor
    """(B, P, S, 3), as shares of the template."""
    class_logits: Tensor
    """(B, P, S)"""


class VoteNetLossWeights(Config):
    """The defaults are the published weights, with their common factor of 10."""

    objectness: NonNegativeFloat = 5.0
    centre: NonNegativeFloat = 10.0
    heading_bin: NonNegativeFloat = 1.0
    heading_residual: NonNegativeFloat = 10.0
    size_template: NonNegativeFloat = 1.0
    size_residual: NonNegativeFloat = 10.0
    classification: NonNegativeFloat = 1.0


class VoteNetHead(Head[VoteNetOutput]):
    """Clusters the votes, and predicts one box for each cluster. ``heading_bins=None`` predicts no yaw."""

    size_priors: Tensor

    def __init__(
        self,
        clustering: SetAbstraction,
        widths: Sequence[int],
        size_priors: Tensor,
        heading_bins: int | None = 12,
        sample_seeds_in_eval: bool = False,
        scale: float = 1.0,
        weights: VoteNetLossWeights | None = None,
        reach: float = math.inf,
    ) -> None:
        super().__init__()
        self.oriented = heading_bins is not None
        self.heading_bins = heading_bins or 1  # The published layout keeps one unused bin.
        # Another sampler may read features, and the seeds' are not those that it was trained on.
        self.sample_seeds_in_eval = sample_seeds_in_eval and isinstance(clustering.sampler, FarthestPointSampler)
        self.scale = scale
        self.reach = reach
        self.weights = dict(weights or VoteNetLossWeights())
        self.register_buffer("size_priors", size_priors, persistent=False)
        self.clustering = clustering
        self.mlp = SharedMLP(clustering.out_channels, widths, bias=True)
        # Two layers, so that the first can be reused when the classes change.
        self.pose_output = OutputLayer(self.mlp.out_channels, 2 + 3 + 2 * self.heading_bins)
        self.class_output = OutputLayer(self.mlp.out_channels, (1 + 3 + 1) * len(size_priors))
        self.out_channels = clustering.out_channels

    @override
    def forward(self, votes: Votes) -> VoteNetOutput:
        choose_from = votes.seeds if self.sample_seeds_in_eval and not self.training else None
        clusters = self.clustering(votes.as_points(), choose_from)
        hidden = self.mlp(clusters.features)
        bins, classes = self.heading_bins, len(self.size_priors)
        objectness, offsets, headings, turns = self.pose_output(hidden).split([2, 3, bins, bins], dim=-1)
        templates, stretches, kinds = self.class_output(hidden).split([classes, 3 * classes, classes], dim=-1)
        return VoteNetOutput(
            clusters=clusters,
            objectness_logits=objectness,
            centres=clusters.xyz + self.scale * offsets,
            heading_logits=headings,
            heading_residuals=turns[..., None],
            size_logits=templates,
            size_residuals=stretches.unflatten(-1, (classes, 3)),
            class_logits=kinds,
        )

    @override
    def decode(self, output: VoteNetOutput) -> Proposals:
        template, bin_index = output.size_logits.argmax(dim=-1), output.heading_logits.argmax(dim=-1)
        priors = self.size_priors[template]
        sizes = decode_size(pick(output.size_residuals, template), priors)
        yaw = decode_heading(bin_index, pick(output.heading_residuals, bin_index)[..., 0], self.heading_bins)
        return Proposals(
            boxes=boxes.join(output.centres, sizes, yaw if self.oriented else torch.zeros_like(yaw)),
            confidence=output.objectness_logits.softmax(dim=-1)[..., 1],
            class_probabilities=output.class_logits.softmax(dim=-1),
            anchors=output.clusters.xyz,
            size_priors=priors,
            features=output.clusters.features,
            history=output.clusters.history,
        )

    @override
    def loss(self, output: VoteNetOutput, assignment: Assignment, targets: Targets) -> LossTerms:
        labels, positive = assignment.labels, assignment.positive
        _, sizes, yaw = boxes.split(assignment.boxes)
        stretch = encode_size(sizes, self.size_priors[labels])
        terms = {
            "objectness": losses.objectness_loss(output.objectness_logits, assignment),
            "centre": losses.centre_loss(output.centres, targets, positive, self.reach) / self.scale**2,
            "size_template": losses.classification_loss(output.size_logits, labels, positive),
            "size_residual": losses.regression_loss(pick(output.size_residuals, labels), stretch, positive),
            "classification": losses.classification_loss(output.class_logits, labels, positive),
        }
        if self.oriented:
            terms |= heading_losses(output.heading_logits, output.heading_residuals, yaw, positive)
        return {name: self.weights[name] * term for name, term in terms.items()}


class VoteNetHeadConfig(HeadConfig):
    """The defaults are the published ones."""

    clustering: SetAbstractionConfig = SetAbstractionConfig(
        count=256, radius=0.3, neighbours=16, widths=(128, 128, 128)
    )
    widths: Widths = (128, 128)
    heading_bins: PositiveInt = 12
    """Unused if the task is not oriented."""
    sample_seeds_in_eval: bool = True
    """Outside training, D-FPS chooses cluster centres by where their seeds are, not by where the votes landed."""
    weights: VoteNetLossWeights = VoteNetLossWeights()
    reach: Annotated[PositiveFloat | None, METRES] = None
    """How far, in metres, a box pulls its nearest proposal. Set it where boxes may hold no seed, as with a LiDAR."""

    @override
    def build(self, channels: int, task: Task) -> VoteNetHead:
        return VoteNetHead(
            clustering=self.clustering.build(channels, task),
            widths=self.widths,
            size_priors=task.size_priors(),
            heading_bins=self.heading_bins if task.oriented else None,
            sample_seeds_in_eval=self.sample_seeds_in_eval,
            scale=task.scale,
            weights=self.weights,
            reach=self.reach or math.inf,
        )

    @override
    def check_votes(self, count: int) -> None:
        if self.clustering.count > count:
            raise ValueError(f"clustering.count is {self.clustering.count}, but there are only {count} votes")

    @override
    def proposal_count(self, votes: int) -> int:
        return self.clustering.count

    @override
    def with_proposals(self, count: int) -> Self:
        return self.replace({"clustering.count": max(count, self.clustering.count)})

    @override
    def suited_side(self) -> float:
        return 2.5 * self.clustering.radius  # The published 0.3 m is for furniture.
