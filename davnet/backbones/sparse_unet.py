from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Self, cast, override

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import pad

from davnet import ops
from davnet.backbones.base import Backbone, BackboneConfig
from davnet.config import METRES
from davnet.layers import BallPooling, MultiScalePooling, PoolingConfig, SharedMLP, Widths
from davnet.layers.sparse import (
    Engine,
    InverseConv,
    StridedConv,
    SubmanifoldConv,
    engine_for,
    floor_origins,
    offsets_in_voxels,
    voxelise,
)
from davnet.ops.normalisation import norm_relu
from davnet.samplers import FarthestPointSamplerConfig, Sampler, SamplerConfig
from davnet.structures import PointSet
from davnet.structures.task import Task


class ResidualBlocks(nn.Module):
    """``count`` blocks of two convolutions, then batch norm and ReLU: (V, width) to (V, width).

    Each convolution follows its norm and ReLU, so that these two always run as one operator.
    """

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(2 * count + 1))
        self.convolutions = nn.ModuleList(SubmanifoldConv(width, width) for _ in range(2 * count))

    def forward(self, features: Tensor, level: Engine) -> Tensor:
        """On the rows of ``level``."""
        norms = cast(Sequence[nn.BatchNorm1d], self.norms)
        for i in range(0, len(self.convolutions), 2):
            hidden = self.convolutions[i](norm_relu(features, norms[i]), level)
            features = features + self.convolutions[i + 1](norm_relu(hidden, norms[i + 1]), level)
        return norm_relu(features, norms[-1])


class SparseUNet(Backbone):
    """A residual U-Net on sparse voxels: down through all the ``widths``, then back up to ``seed_level``.

    The ``sampler`` chooses among all input points, each with the ``widths[seed_level]`` features of its voxel.
    `SparseUNetConfig` explains the other arguments.
    """

    static_shapes = False

    def __init__(
        self,
        in_channels: int,
        voxel_size: float,
        widths: Sequence[int],
        blocks: int,
        seed_level: int,
        sampler: Sampler,
        seeds: int,
        out_channels: int,
        pooling: BallPooling | MultiScalePooling | None = None,
        from_floor: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size, self.seed_level, self.seeds, self.out_channels = voxel_size, seed_level, seeds, out_channels
        self.from_floor = from_floor
        self.stem = SubmanifoldConv(3 + in_channels + 1, widths[0])
        # The finest levels have the most voxels, and before the seeds' level they only gather local shape.
        self.encoders = nn.ModuleList(
            ResidualBlocks(width, blocks * (i >= seed_level)) for i, width in enumerate(widths)
        )
        self.downs = nn.ModuleList(StridedConv(fine, coarse) for fine, coarse in pairwise(widths))
        rising = list(pairwise(reversed(widths[seed_level:])))
        self.ups = nn.ModuleList(InverseConv(coarse, fine) for coarse, fine in rising)
        self.decoders = nn.ModuleList(ResidualBlocks(fine, 1) for _, fine in rising)
        self.sampler = sampler
        self.pooling = pooling
        self.output = SharedMLP(widths[seed_level] + 3 + (pooling.out_channels if pooling else 0), [out_channels])

    @override
    def forward(self, points: PointSet) -> PointSet:
        origins = floor_origins(points.xyz, self.voxel_size)[:, None] * self.from_floor
        voxels = voxelise(points.xyz - origins, points.features, self.voxel_size, halvings=len(self.downs))
        rows, grid = voxels.rows, voxels.grid
        # A channel of ones tells an occupied voxel from an empty one, whatever its other features.
        features = self._unet(pad(voxels.features, (0, 1), value=1), engine_for(grid, self.stem.weight.dtype))
        for _ in range(self.seed_level):
            rows, grid = grid.parents[rows], grid.coarser
        features = ops.group(features[None], rows.view(1, -1)).view(*rows.shape, -1)
        seeds = self.sampler.keep(replace(points, features=features), self.seeds)
        # Seeds in one voxel share its features, yet each must vote from its own place.
        parts = [seeds.features, offsets_in_voxels(seeds.xyz - origins, self.voxel_size * 2**self.seed_level)]
        if self.pooling is not None:
            parts.append(self.pooling(points.xyz, features, seeds.xyz))
        return replace(seeds, features=self.output(torch.cat(parts, dim=2)))

    def _unet(self, features: Tensor, level: Engine) -> Tensor:
        features = cast(Tensor, self.encoders[0](self.stem(features, level), level))
        finer = []
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            finer.append((features, level))
            features, level = encoder(down(features, level), level.coarser), level.coarser
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            skipped, level = finer.pop()
            features = decoder(skipped + up(features, level), level)
        return features


class SparseUNetConfig(BackboneConfig):
    """The defaults suit rooms, and give seeds of the number and width that VoteNet's backbone does."""

    voxel_size: Annotated[PositiveFloat | None, METRES] = None
    """In metres, at level 0; it doubles with each level. If None, 0.025 times the task's scale."""
    widths: Widths = (32, 64, 96, 128, 160)
    """The channels of each level, finest first. Multiples of 16 run best on a CPU."""
    blocks: NonNegativeInt = 2
    """Residual blocks on the way down, in each level from ``seed_level`` on. The way up has one in each."""
    seed_level: NonNegativeInt = 1
    """The level at which the way up ends, and whose features the seeds take."""
    seeds: PositiveInt = 1024
    sampler: SamplerConfig = FarthestPointSamplerConfig()
    pooling: PoolingConfig | None = None
    """Also gives each seed a summary of the points around it, at their exact places, with their voxels' features."""
    out_channels: PositiveInt = 256
    from_floor: bool = True
    """Count voxels up from each scene's floor, so that z's origin does not matter."""

    @override
    def build(self, channels: int, task: Task) -> SparseUNet:
        sampler = self.sampler.build(self.widths[self.seed_level], task)
        size = self.voxel_size or 0.025 * task.scale
        pooling = self.pooling.build_pooling(self.widths[self.seed_level]) if self.pooling else None
        layers = self.widths, self.blocks, self.seed_level
        return SparseUNet(channels, size, *layers, sampler, self.seeds, self.out_channels, pooling, self.from_floor)

    @override
    def seed_count(self, input_points: int) -> int:
        if self.seeds > input_points:
            raise ValueError(f"seeds is {self.seeds}, but only {input_points} points come in")
        return self.seeds

    @override
    def with_seeds(self, count: int, input_points: int) -> tuple[Self, int]:
        return self.replace(seeds=count), max(input_points, count)

    @model_validator(mode="after")
    def _seed_level_exists(self) -> Self:
        if self.seed_level >= len(self.widths):
            raise ValueError(f"seed_level is {self.seed_level}, but widths gives levels 0 to {len(self.widths) - 1}")
        return self
