"""Boxes as normalised offsets (B, P, 7) from proposals: three for the centre, three sizes, and the heading.

A box turned by π is the same box, and an expectation over angles breaks where they wrap. So the heading is
always a residual from the proposal's, folded to the smallest turn that gives the box.
"""

import math
from abc import ABC, abstractmethod
from typing import override

import torch
from torch import Tensor

from davnet.heads.box_code import SMALLEST_SIZE, decode_size, encode_size
from davnet.structures import Proposals
from davnet.structures.boxes import join, rotate, split, wrap_angle


class OffsetCode(ABC):
    """One way to measure a box from a proposal."""

    names: tuple[str, ...]

    @abstractmethod
    def encode(self, boxes: Tensor, proposals: Proposals) -> Tensor:
        """The offsets (B, P, 7) that turn ``proposals`` into ``boxes`` (B, P, 7)."""

    @abstractmethod
    def decode(self, offsets: Tensor, proposals: Proposals) -> Tensor:
        """The boxes (B, P, 7) that ``offsets`` (B, P, 7) make of ``proposals``."""


class ResidualOffsets(OffsetCode):
    """Eq. 4: corrections to the proposal's box, in units of its size prior. Zeros leave the box as it is."""

    names: tuple[str, ...] = ("x", "y", "z", "length", "width", "height", "yaw")

    @override
    def encode(self, boxes: Tensor, proposals: Proposals) -> Tensor:
        origins, first_sizes, heading = split(proposals.boxes)
        sizes, turn = _least_turn(boxes, heading)
        shift = (boxes[..., :3] - origins) / _centre_units(proposals)
        return join(shift, (sizes - first_sizes) / proposals.size_priors, turn / math.pi)

    @override
    def decode(self, offsets: Tensor, proposals: Proposals) -> Tensor:
        (shift, stretch, turn), (origins, first_sizes, heading) = split(offsets), split(proposals.boxes)
        return join(
            origins + shift * _centre_units(proposals),
            decode_size(encode_size(first_sizes, proposals.size_priors) + stretch, proposals.size_priors),
            wrap_angle(heading + turn * math.pi),
        )


class ClusterOffsets(OffsetCode):
    """The centre from the vote cluster and the size from its prior, both in units of that prior.

    A range of offsets therefore caps the size of every box, whatever the first stage found.
    """

    names: tuple[str, ...] = ("x", "y", "z", "length", "width", "height", "yaw")

    @override
    def encode(self, boxes: Tensor, proposals: Proposals) -> Tensor:
        centres, sizes, yaw = split(boxes)
        return join(
            (centres - proposals.anchors) / _centre_units(proposals),
            encode_size(sizes, proposals.size_priors),
            wrap_angle(yaw - proposals.boxes[..., 6], math.pi) / math.pi,
        )

    @override
    def decode(self, offsets: Tensor, proposals: Proposals) -> Tensor:
        shift, stretch, turn = split(offsets)
        return join(
            proposals.anchors + shift * _centre_units(proposals),
            decode_size(stretch, proposals.size_priors),
            wrap_angle(proposals.boxes[..., 6] + turn * math.pi),
        )


class ProposalOffsets(OffsetCode):
    """Corrections along the proposal's own axes and in units of its size: the frame of the encoder's grid."""

    names: tuple[str, ...] = ("ahead", "left", "up", "length", "width", "height", "yaw")

    @override
    def encode(self, boxes: Tensor, proposals: Proposals) -> Tensor:
        origins, units, heading = split(proposals.boxes)
        sizes, turn = _least_turn(boxes, heading)
        return join(
            rotate(boxes[..., :3] - origins, -heading) / units,
            (sizes / units).clamp(min=SMALLEST_SIZE).log(),
            turn,
        )

    @override
    def decode(self, offsets: Tensor, proposals: Proposals) -> Tensor:
        (shift, stretch, turn), (origins, units, heading) = split(offsets), split(proposals.boxes)
        return join(origins + rotate(shift * units, heading), units * stretch.exp(), wrap_angle(heading + turn))


def _centre_units(proposals: Proposals) -> Tensor:
    dx, dy, dz = proposals.size_priors.unbind(-1)
    return torch.stack([dx.maximum(dy), dx.maximum(dy), dz], dim=-1)


def _least_turn(boxes: Tensor, heading: Tensor) -> tuple[Tensor, Tensor]:
    """The sizes, and the smallest turn from ``heading``, that give ``boxes``.

    A quarter turn with length and width exchanged is the same box.
    """
    _, sizes, yaw = split(boxes)
    turn = wrap_angle(yaw - heading, math.pi / 2)
    crosswise = ((yaw - heading - turn) / (math.pi / 2)).round() % 2 == 1
    dx, dy, dz = sizes.unbind(-1)
    return torch.where(crosswise[..., None], torch.stack([dy, dx, dz], dim=-1), sizes), turn
