"""Gathering and scattering rows by index. Each function puts an extra row before each scene, for the index -1."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def gather_rows(features: Tensor, indices: Tensor, weights: Tensor | None) -> Tensor:
    """Sums (B, M, C) of the rows of ``features`` (B, N, C) at ``indices`` (B, M, K), times ``weights`` if given."""
    scenes = torch.arange(len(features), device=features.device)[:, None, None]
    rows = pad(features, (0, 0, 1, 0))[scenes, indices.clamp(min=-1) + 1]
    if weights is not None:
        rows = rows * weights.masked_fill(indices < 0, 0)[..., None]
    return rows.sum(dim=2).to(features.dtype)


def gather_max(features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum (B, M, C) of the rows of ``features`` (B, N, C) at ``indices`` (B, M, K), and its row or -1."""
    if indices.shape[2] == 0:
        indices = pad(indices, (0, 1), value=-1)
    # Padding repeats the group's first real row, which changes neither the maximum nor the argmax.
    first = indices.gather(2, (indices >= 0).byte().argmax(dim=2, keepdim=True))
    indices = torch.where(indices < 0, first, indices).clamp(min=-1)
    scenes = torch.arange(len(features), device=features.device)[:, None, None]
    best, slots = pad(features, (0, 0, 1, 0))[scenes, indices + 1].max(dim=2)
    return best.contiguous(), indices.gather(2, slots)


def scatter_rows(values: Tensor, indices: Tensor, weights: Tensor | None, rows: int) -> Tensor:
    """The transpose of `gather_rows`: (B, rows, C), with each of ``values`` (B, M, C) added at its ``indices``."""
    shares = values[:, :, None].expand(-1, -1, indices.shape[2], -1)
    if weights is not None:
        shares = shares * weights[..., None]
    shares = shares.flatten(1, 2).to(torch.promote_types(values.dtype, torch.float32))
    targets = (indices.clamp(min=-1) + 1).flatten(1)[..., None].expand_as(shares)
    sums = shares.new_zeros((len(values), rows + 1, values.shape[2])).scatter_add(1, targets, shares)
    return sums[:, 1:].to(values.dtype).clone(memory_format=torch.contiguous_format)
