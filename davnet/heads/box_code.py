"""VoteNet's code for headings and sizes: a class to pick, then a residual for that class."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from davnet import losses
from davnet.structures import LossTerms
from davnet.structures.boxes import wrap_angle

SMALLEST_SIZE = 0.01
"""As a share of the size prior. A residual below -1 would otherwise turn a box inside out."""


def pick(options: Tensor, choice: Tensor) -> Tensor:
    """From ``options`` (B, P, n, V), the one of each n that ``choice`` (B, P) names, as (B, P, V)."""
    return options.gather(2, choice[..., None, None].expand(-1, -1, 1, options.shape[3]))[:, :, 0]


def encode_heading(yaw: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """The bin, of which the first is centred on 0, and the residual from -1 to 1 across that bin."""
    position = yaw * (bins / math.tau)
    nearest = (position + 0.5).floor()
    return nearest.long() % bins, 2 * (position - nearest)


def decode_heading(bin_index: Tensor, residual: Tensor, bins: int) -> Tensor:
    """The yaw, in radians, of what `encode_heading` gives."""
    return wrap_angle((bin_index + residual / 2) * (math.tau / bins))


def heading_losses(logits: Tensor, residuals: Tensor, yaw: Tensor, positive: Tensor) -> LossTerms:
    """Unweighted, for ``logits`` (B, P, bins) and ``residuals`` (B, P, bins, 1) that should give ``yaw`` (B, P)."""
    bin_index, turn = encode_heading(yaw, logits.shape[2])
    return {
        "heading_bin": losses.classification_loss(logits, bin_index, positive),
        "heading_residual": losses.regression_loss(pick(residuals, bin_index), turn[..., None], positive),
    }


def sigmoid_scores(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The confidence (B, P) and class probabilities of `Proposals`, for ``logits`` (B, P, classes) of a sigmoid each.

    The probabilities are relative to the best class's, so that the confidence times one is that class's own score.
    """
    log_scores = logsigmoid(logits)
    best = log_scores.amax(dim=-1, keepdim=True)
    return best[..., 0].exp(), (log_scores - best).exp()


def encode_size(sizes: Tensor, priors: Tensor) -> Tensor:
    """``sizes`` (..., 3) as shares of ``priors`` (..., 3), less 1."""
    return sizes / priors - 1


def decode_size(residuals: Tensor, priors: Tensor) -> Tensor:
    """The reverse of `encode_size`. Sizes stay positive."""
    return priors * torch.clamp(1 + residuals, min=SMALLEST_SIZE)
