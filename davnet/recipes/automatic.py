"""A DAVNet fitted to the user's objects and time. Its lengths are VoteNet's, times the task's scale."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from davnet.backbones import BackboneConfig, PointNet2Config, SparseUNetConfig
from davnet.data import Augmentation, DataSource, Pasting, PreprocessingConfig, as_scenes, derive_task
from davnet.data.statistics import Survey, survey_scans
from davnet.detector import DetectorConfig
from davnet.heads import (
    DARConfig,
    DARLossConfig,
    DistributionRegressionConfig,
    ScaleAdaptiveEncoderConfig,
    VoteNetHeadConfig,
    VoteNetLossWeights,
    VotingConfig,
)
from davnet.layers import PoolingConfig, SetAbstractionConfig
from davnet.losses import ContextualCentroidLossConfig, DistanceAssignerConfig
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import Schedule
from davnet.samplers import ClassAwareSamplerConfig
from davnet.scene import Scene
from davnet.task import Task

DEFAULT_MINUTES = 15.0
GPU_WORTH = 30
"""How many minutes on a small CPU one minute on a GPU counts for. An estimate, which only sizes the model."""
FEW_BOXES = 2000
"""A set with fewer shows too few arrangements of its objects, so more are made by pasting."""
FEW_POINTS_ON_OBJECTS = 0.1
"""Where objects hold less than this share of a scan, as with a LiDAR, more points are drawn."""
MORE_POINTS = 3
SMALLEST_CROP = 8
"""In units of the task's scale: a large room, for furniture."""


def auto(data: DataSource, minutes: float | None = None, gpus: int = 0, sparse: bool = False) -> Recipe:
    """Classes, sizes and radii come from ``data``, and the model's size from ``minutes`` and ``gpus``.

    ``sparse`` puts the sparse-voxel U-Net in place of PointNet++.
    """
    scenes = as_scenes(data)
    task = derive_task(scenes)
    minutes = DEFAULT_MINUTES if minutes is None else minutes
    schedule = Schedule(
        batch_size=8 * gpus or 4, minutes=minutes, learning_rate=0.006, weight_decay=0.01, gradient_clip=10
    )
    survey = survey_scans(scenes)
    thin = survey.on_objects < FEW_POINTS_ON_OBJECTS
    more = MORE_POINTS if thin else 1
    width = _width(minutes * (GPU_WORTH * gpus or 1) / more)
    points = max(256 * width, min(256 * width * more, survey.points // 1024 * 1024))
    # Outdoors there is no one floor to measure height from.
    inputs = PreprocessingConfig(points=points, height=not thin, intensity=thin and bool(survey.intensity_range))
    crop = _crop(survey, task, points)
    return Recipe(
        name="auto-sparse" if sparse else "auto",
        model=_model(task, width, inputs, (_sparse_unet if sparse else _pointnet2)(task, width, points)),
        augmentation=_moves(scenes, task, thin).replace(crop=crop, pasting=None if crop else pasting_for(scenes, task)),
        schedule=schedule,
    )


def _crop(survey: Survey, task: Task, points: int) -> float | None:
    """Where the drawn ``points`` would be spread too thinly, a square that holds about twice as many."""
    width = max(SMALLEST_CROP * task.scale, survey.width * math.sqrt(2 * points / max(1, survey.points)))
    return width if width < survey.width / 2 else None


def _moves(scenes: Sequence[Scene], task: Task, thin: bool) -> Augmentation:
    if not task.oriented:
        return Augmentation(flip_x=True, quarter_turns=True, scale=(0.85, 1.15))
    boxes = np.concatenate([scene.boxes for scene in scenes])
    if not thin or abs(np.exp(2j * boxes[:, 6]).mean()) < 0.5:
        return Augmentation(flip_x=True, rotation=math.pi, scale=(0.85, 1.15))
    # Traffic: most objects lie along one line. With few points on each, that and their size are worth knowing.
    ahead, aside = np.abs(boxes[:, :2].mean(axis=0)).tolist()
    return Augmentation(flip_x=aside > ahead, flip_y=aside <= ahead, rotation=math.pi / 4, scale=(0.92, 1.08))


def pasting_for(scenes: Sequence[Scene], task: Task) -> Pasting | None:
    counts = Counter(name.casefold() for scene in scenes for name in scene.names)
    if counts.total() >= FEW_BOXES:
        return None
    # Far more than a scene holds, since about half find no free place.
    fill_to = {name: min(20, math.ceil(8 * counts[name.casefold()] / len(scenes))) for name in task.names}
    return Pasting(fill_to=fill_to, probability=0.8, shift=1.5 * task.scale)


def _width(minutes: float) -> int:
    """The first layer's channels. A step costs about their cube, so a longer run also gets more steps."""
    return min(64, max(16, 8 * round(2 * math.pow(minutes / 3, 1 / 4))))


def _stage(task: Task, count: int, radius: float, *widths: int) -> SetAbstractionConfig:
    return SetAbstractionConfig(count=count, radius=radius * task.scale, neighbours=16, widths=widths)


def _pointnet2(task: Task, width: int, points: int) -> BackboneConfig:
    wide = 4 * width
    return PointNet2Config(
        stages=(
            _stage(task, points // 4, 0.2, width, 2 * width),
            _stage(task, max(32 * width, points // 16), 0.4, 2 * width, wide),
            _stage(task, max(8 * width, points // 64), 0.8, wide, wide),
            _stage(task, 4 * width, 1.2, wide, wide),
        ),
        propagations=((wide,), (wide,), (wide, wide)),
    )


def _sparse_unet(task: Task, width: int, points: int) -> BackboneConfig:
    # The CPU kernels work on 16 channels at a time, so anything between costs as much as the next multiple.
    widths = tuple(16 * max(1, round(factor * width / 16)) for factor in (0.7, 1.4, 2, 2.7))
    return SparseUNetConfig(
        voxel_size=0.06 * task.scale,
        widths=widths,
        blocks=1,
        seeds=points // 4,
        pooling=PoolingConfig(radius=0.2 * task.scale, neighbours=16, widths=(2 * width, 2 * width)),
        out_channels=4 * width,
    )


def _model(task: Task, width: int, inputs: PreprocessingConfig, backbone: BackboneConfig) -> DetectorConfig:
    wide, margin = 4 * width, 0.02 * task.scale
    return DetectorConfig(
        task=task,
        preprocessing=inputs,
        backbone=backbone,
        voting=VotingConfig(
            widths=(wide,),
            normalise=False,
            count=32 * width,
            sampler=ClassAwareSamplerConfig(widths=(2 * width,), margin=margin),
        ),
        vote_loss=ContextualCentroidLossConfig(margin=margin, pull=0),
        head=VoteNetHeadConfig(
            clustering=_stage(task, min(256, 8 * width), 0.3, wide, wide),
            widths=(wide, wide),
            sample_seeds_in_eval=False,
            # Until the bin is learned the residual is noise, and the refiner corrects it anyway.
            weights=VoteNetLossWeights(heading_bin=3, heading_residual=1),
            reach=task.scale,
        ),
        assigner=DistanceAssignerConfig(positive_within=0.3 * task.scale, negative_beyond=0.6 * task.scale),
        refiner=DARConfig(
            encoder=ScaleAdaptiveEncoderConfig(node_channels=min(32, width), widths=(2 * wide,), surface=True),
            regression=DistributionRegressionConfig(widths=(2 * wide,)),
            offsets_from="proposal",
            loss=DARLossConfig(beta=0.1),
        ),
    )
