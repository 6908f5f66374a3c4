"""TR3D's backbone: a ResNet on sparse voxels, and a neck that grows voxels into the empty middles of objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self, cast, override

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import pad

from davnet import ops
from davnet.backbones.base import Backbone, BackboneConfig
from davnet.config import METRES
from davnet.layers import Widths
from davnet.layers.sparse import Engine, ResamplingConv, SubmanifoldConv, floor_origins, voxelise
from davnet.layers.sparse.resampling import Links, rows_in
from davnet.ops.normalisation import norm_relu
from davnet.structures import PointSet
from davnet.structures.task import Task

_STEM_HALVINGS = 2


class ConvNormReLU(nn.Module):
    """A sparse convolution, batch norm and ReLU. It takes what ``convolution`` does."""

    def __init__(self, convolution: SubmanifoldConv | ResamplingConv) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = nn.BatchNorm1d(len(convolution.weight))

    def forward(self, features: Tensor, *where: Engine | Tensor) -> Tensor:
        """(V, in_channels) to (V', out_channels)."""
        return norm_relu(self.convolution(features, *where), self.norm)


class BasicBlock(nn.Module):
    """ResNet's block of two convolutions. One that ``halves`` goes from ``level`` to ``level.coarser``."""

    def __init__(self, in_channels: int, out_channels: int, halves: bool) -> None:
        super().__init__()
        self.first = ConvNormReLU((ResamplingConv if halves else SubmanifoldConv)(in_channels, out_channels))
        self.second = SubmanifoldConv(out_channels, out_channels)
        self.norm = nn.BatchNorm1d(out_channels)
        self.shortcut = None
        if halves:
            self.shortcut = nn.Sequential(
                nn.Linear(in_channels, out_channels, bias=False), nn.BatchNorm1d(out_channels)
            )

    def forward(self, features: Tensor, level: Engine) -> Tensor:
        """From the rows (V, in_channels) of ``level``."""
        if self.shortcut is None:
            hidden = self.first(features, level)
        else:
            hidden = self.first(features, level.links.to_fine, level.links.to_coarse)
            # A kernel of size 1 reads only the child in the lowest corner.
            features = _normalised(self.shortcut, ops.group(features[None], level.children[:1].long())[0])
            level = level.coarser
        return (_normalised(self.norm, self.second(hidden, level)) + features).relu()


def _normalised(layers: nn.Module, rows: Tensor) -> Tensor:
    """Torch's batch norm refuses to train on one row, which is all that a nearly empty scan may leave."""
    return cast(Tensor, layers(rows) if len(rows) > 1 else layers(rows.repeat(2, 1))[:1])


@dataclass(frozen=True)
class Level:
    """V voxels of one size."""

    engine: Engine
    features: Tensor
    """(V, C)"""
    cells: Tensor
    """(V, 3): their lowest corners, in voxels from the grid's origin. The engine's own cells are renumbered."""


class NeckStep(nn.Module):
    """Doubles the resolution, making every voxel next to a coarse one, and adds the ResNet's features there."""

    def __init__(self, coarse_channels: int, channels: int, out_channels: int) -> None:
        super().__init__()
        self.up = ConvNormReLU(ResamplingConv(coarse_channels, channels))
        self.lateral = ConvNormReLU(SubmanifoldConv(channels, channels))
        self.output = ConvNormReLU(SubmanifoldConv(channels, out_channels))

    def forward(self, coarse: Level, skipped: Tensor, skipped_at: Engine) -> tuple[Level, Tensor]:
        """The finer level, for the next step, and its seeds' features."""
        links, grid = Links.upward(coarse.engine.grid, skipped_at.grid.shape)
        engine, grown = Engine(grid), self.up(coarse.features, links.to_coarse, links.to_fine)
        features = self.lateral(grown.index_add(0, rows_in(grid, skipped_at.grid), skipped.to(grown.dtype)), engine)
        renumbering = (coarse.cells - coarse.engine.grid.cells[:, 1:])[links.to_coarse.amax(dim=0)]
        return Level(engine, features, grid.cells[:, 1:] + 2 * renumbering), self.output(features, engine)


class SparseResNet(Backbone):
    """Its seeds are the corners of the voxels of the neck's levels. `SparseResNetConfig` explains the arguments."""

    static_shapes = False

    def __init__(
        self,
        in_channels: int,
        voxel_size: float,
        stem: int,
        widths: Sequence[int],
        blocks: Sequence[int],
        levels: int,
        out_channels: int,
        geometry: bool = True,
        least_seeds: int = 1,
        from_floor: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size, self.geometry, self.least_seeds = voxel_size, geometry, least_seeds
        self.out_channels, self.from_floor = out_channels, from_floor
        self.stem = ConvNormReLU(ResamplingConv(in_channels + 4 * geometry, stem))
        self.stages = nn.ModuleList(
            nn.ModuleList(BasicBlock(after if i else before, after, halves=i == 0) for i in range(count))
            for (before, after), count in zip(pairwise([stem, *widths]), blocks, strict=True)
        )
        rising = list(pairwise(reversed(widths)))[:levels]
        self.neck = nn.ModuleList(NeckStep(coarse, fine, out_channels) for coarse, fine in rising)

    @override
    def forward(self, points: PointSet) -> PointSet:
        halvings = _STEM_HALVINGS + len(self.stages)
        origins = floor_origins(points.xyz, self.voxel_size) * self.from_floor
        voxels = voxelise(points.xyz - origins[:, None], points.features, self.voxel_size, halvings, margin=True)
        features = pad(voxels.features, (0, 1), value=1) if self.geometry else voxels.features[:, 3:]
        level = Engine(voxels.grid)
        features, level = self.stem(features, level.links.to_fine, level.links.to_coarse), level.coarser
        features, level = ops.group_max(features[None], level.children.T.long()[None])[0], level.coarser
        finer = []
        for stage in cast(Sequence[nn.ModuleList], self.stages):
            finer.append((features, level))
            for i, block in enumerate(stage):
                features, level = block(features, level), level if i else level.coarser

        top = Level(level, features, voxels.true_cells(halvings))
        outputs: list[tuple[Tensor, Tensor, Tensor]] = []
        for step in self.neck:
            (top, features), halvings = step(top, *finer.pop()), halvings - 1
            scenes = top.engine.grid.cells[:, 0]
            outputs.insert(0, (scenes, origins[scenes] + top.cells * (self.voxel_size * 2**halvings), features))
        return self._as_seeds(points, outputs)

    def _as_seeds(self, points: PointSet, outputs: list[tuple[Tensor, Tensor, Tensor]]) -> PointSet:
        """From each level's scene numbers (V,), corners (V, 3) and features (V, C)."""
        scenes, xyz, features = (torch.cat(each) for each in zip(*outputs, strict=True))
        levels = torch.cat([torch.full_like(each[0], level) for level, each in enumerate(outputs)])
        counts = scenes.bincount()[:, None]
        places = torch.arange(max(self.least_seeds, int(counts.max())), device=counts.device)
        rows = scenes.argsort(stable=True)[counts.cumsum(0) - counts + places % counts]
        source = ops.knn(points.xyz.detach(), xyz[rows], 1)[1][..., 0]
        features = ops.group(features[None], rows.view(1, -1)).view(*rows.shape, -1)
        return PointSet(xyz[rows], features, source, points.history, real=places < counts, levels=levels[rows])


class SparseResNetConfig(BackboneConfig):
    """The default layers are TR3D's: ResNet-34 with at most 128 channels."""

    voxel_size: Annotated[PositiveFloat | None, METRES] = None
    """Of the input; if None, 0.01 times the task's scale. The stem doubles it twice, and each stage once."""
    stem: PositiveInt = 64
    """The channels of the first convolution."""
    widths: Widths = (64, 128, 128, 128)
    """The channels of each stage. Multiples of 16 run best on a CPU."""
    blocks: Widths = (3, 4, 6, 3)
    """The residual blocks of each stage."""
    levels: PositiveInt = 2
    """The neck's steps back up from the last stage. Each gives one level of seeds."""
    out_channels: PositiveInt = 128
    geometry: bool = True
    """Also give each input voxel its points' mean offset, and a one. TR3D gives it colour alone."""
    least_seeds: PositiveInt = 256
    """Every scene is padded to at least this many, for the parts that keep a fixed number of them."""
    from_floor: bool = True
    """Count voxels up from each scene's floor, so that z's origin does not matter. TR3D shifts its scenes instead."""

    @override
    def build(self, channels: int, task: Task) -> SparseResNet:
        size = self.voxel_size or 0.01 * task.scale
        layers = self.stem, self.widths, self.blocks, self.levels, self.out_channels
        return SparseResNet(channels, size, *layers, self.geometry, self.least_seeds, self.from_floor)

    @override
    def seed_count(self, input_points: int) -> int:
        return self.least_seeds

    @override
    def check_channels(self, channels: int) -> None:
        if channels == 0 and not self.geometry:
            raise ValueError("geometry is off, and the points have no features either")

    @model_validator(mode="after")
    def _stages_fit(self) -> Self:
        if len(self.blocks) != len(self.widths):
            raise ValueError(f"blocks has {len(self.blocks)} stages, but widths has {len(self.widths)}")
        if self.levels >= len(self.widths):
            raise ValueError(f"levels: {len(self.widths)} stages allow at most {len(self.widths) - 1}")
        return self
