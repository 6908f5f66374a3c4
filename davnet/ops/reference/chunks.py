"""Keeps the references' all-pairs tables to a bounded size."""

import torch
from torch import Tensor

_PAIRS_AT_ONCE = 2**21


def in_chunks(rows: Tensor, others: Tensor) -> tuple[Tensor, ...]:
    """Split ``rows`` (B, M, ...) along M, for pairing each part with all of ``others`` (B, N, ...)."""
    return torch.split(rows, max(1, _PAIRS_AT_ONCE // max(1, others.shape[0] * others.shape[1])), dim=1)
