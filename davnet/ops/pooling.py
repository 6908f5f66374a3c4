"""A PointNet on groups of points."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from davnet.ops import fused_pooling, tiled_pooling
from davnet.ops.checks import check_shapes
from davnet.ops.grouping import group
from davnet.ops.normalisation import norm_relu_max

_MIN_CHANNELS_TO_PROJECT = 16


def pool_groups(
    features: Tensor, indices: Tensor, offsets: Tensor, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d]
) -> Tensor:
    """(B, M, D): an MLP on [offset, features] for each member of a group, then the maximum over the group.

    ``indices`` (B, M, K) name rows of ``features`` (B, N, C), and come with ``offsets`` (B, M, K, 3). Each layer is a
    product with one of ``weights`` (out, in), one of ``norms`` and a ReLU.
    """
    check_shapes(features=(features, "B N C"), indices=(indices, "B M K"), offsets=(offsets, "B M K 3"))
    channels = 3 + features.shape[2]
    for weight, norm in zip(weights, norms, strict=True):
        if weight.shape != (norm.num_features, channels):
            raise ValueError(
                f"a layer from {channels} to {norm.num_features} channels has weights {tuple(weight.shape)}"
            )
        channels = norm.num_features

    first, projected, inputs = weights[0], None, offsets
    if features.shape[2] < _MIN_CHANNELS_TO_PROJECT:
        inputs = torch.cat([offsets, group(features, indices)], dim=-1)
    else:
        # The first product commutes with grouping, and there are far fewer points than members of groups.
        first, projected = first[:, :3], linear(features, first[:, 3:])
    pool = tiled_pooling.pool if tiled_pooling.supports(inputs, weights, norms) else _layer_by_layer
    pooled = pool(projected, indices, inputs.flatten(0, 2), [first, *weights[1:]], norms)
    return pooled.reshape(*indices.shape[:2], channels)


def _layer_by_layer(
    projected: Tensor | None,
    indices: Tensor,
    inputs: Tensor,
    weights: Sequence[Tensor],
    norms: Sequence[nn.BatchNorm1d],
) -> Tensor:
    """The reference for the CPU's tiled kernels. On a GPU, fused ones may take over after the first product."""
    if projected is None:
        values = linear(inputs, weights[0])
    else:
        values = group(projected, indices).flatten(0, 2).addmm(inputs, weights[0].T)
    if fused_pooling.supports(values, indices.shape[2], weights[1:], norms):
        return fused_pooling.pool(values, indices.shape[2], weights[1:], norms)
    for norm, weight in zip(norms, weights[1:], strict=False):
        values = linear(norm_relu_max(values.unsqueeze(1), norm), weight)
    return norm_relu_max(values.unflatten(0, (-1, indices.shape[2])), norms[-1])
