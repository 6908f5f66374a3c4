"""What the distributions say about each box, in metres and radians."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from davnet.heads.dar.offsets import OffsetCode
from davnet.heads.dar.regression import Distributions
from davnet.structures import Proposals
from davnet.structures.boxes import wrap_angle

_STEP = 0.01


@dataclass(frozen=True)
class Spread:
    """For P proposals, V offsets and n values of each."""

    names: tuple[str, ...]
    """Of the V offsets."""
    probabilities: Tensor
    """(B, P, V, n)"""
    deviations: Tensor
    """(B, P, V, n): how far each value lies from the predicted box."""
    uncertainty: Tensor
    """(B, P, 7): the standard deviation of each of the box's numbers, taking the offsets as independent."""

    @classmethod
    def of(cls, distributions: Distributions, code: OffsetCode, proposals: Proposals) -> Self:
        """From the ``distributions`` of offsets, which ``code`` measures from ``proposals``."""
        offsets, probabilities = distributions.expectation(), distributions.probabilities()
        count = offsets.shape[2]
        steps = _STEP * pad(
            torch.eye(count, 7, device=offsets.device, dtype=torch.float32), (0, 0, 0, 1)
        )  # The last row changes nothing.
        # At the origin, where rounding does not swamp the steps.
        centred = replace(proposals, boxes=pad(proposals.boxes[..., 3:], (3, 0)), anchors=0 * proposals.anchors)
        boxes = code.decode(pad(offsets, (0, 7 - count)) + steps[:, None, None], centred)
        moves = (boxes[:-1] - boxes[-1]).movedim(0, 2)
        slopes = torch.cat([moves[..., :6], wrap_angle(moves[..., 6:])], dim=-1) / _STEP  # (B, P, V, 7)
        apart = distributions.positions - offsets[..., None]
        variances = (probabilities * apart.square()).sum(dim=-1, keepdim=True)
        return cls(
            code.names[:count],
            probabilities,
            apart * torch.linalg.vector_norm(slopes, dim=-1, keepdim=True),
            (variances * slopes.square()).sum(dim=2).sqrt(),
        )
