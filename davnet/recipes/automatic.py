"""A DAVNet fitted to the user's objects and time."""

import math

from davnet.backbones import PointNet2Config
from davnet.data import Augmentation, DataSource, PreprocessingConfig, as_scenes, derive_task
from davnet.detector import DetectorConfig
from davnet.heads import (
    DARConfig,
    DistributionRegressionConfig,
    ScaleAdaptiveEncoderConfig,
    VoteNetHeadConfig,
    VotingConfig,
)
from davnet.heads.dar.module import DARLossConfig
from davnet.layers import SetAbstractionConfig
from davnet.losses import DistanceAssignerConfig, NearestCentreLossConfig
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import Schedule
from davnet.task import Task

DEFAULT_MINUTES = 15.0


def auto(data: DataSource, minutes: float | None = None) -> Recipe:
    task = derive_task(as_scenes(data))
    minutes = minutes or DEFAULT_MINUTES
    return Recipe(
        name="auto",
        model=_model(task, 16),
        augmentation=Augmentation(
            flip_x=True, rotation=math.pi * task.oriented, quarter_turns=not task.oriented, scale=(0.85, 1.15)
        ),
        schedule=Schedule(batch_size=4, minutes=minutes, learning_rate=0.006, weight_decay=0.01, gradient_clip=10),
    )


def _model(task: Task, width: int, points=4096, counts=(1024, 512, 128, 64), clusters=128, k=16) -> DetectorConfig:
    def stage(count: int, radius: float, *widths: int) -> SetAbstractionConfig:
        return SetAbstractionConfig(count=count, radius=radius * task.scale, neighbours=k, widths=widths)

    wide = 4 * width
    return DetectorConfig(
        task=task,
        preprocessing=PreprocessingConfig(points=points),
        backbone=PointNet2Config(
            stages=(
                stage(counts[0], 0.2, width, 2 * width),
                stage(counts[1], 0.4, 2 * width, wide),
                stage(counts[2], 0.8, wide, wide),
                stage(counts[3], 1.2, wide, wide),
            ),
            propagations=((wide,), (wide, wide)),
        ),
        voting=VotingConfig(widths=(wide,), normalise=False),
        vote_loss=NearestCentreLossConfig(margin=0.02 * task.scale),
        head=VoteNetHeadConfig(
            clustering=stage(clusters, 0.3, wide, wide), widths=(wide, wide), sample_seeds_in_eval=False
        ),
        assigner=DistanceAssignerConfig(positive_within=0.3 * task.scale, negative_beyond=0.6 * task.scale),
        refiner=DARConfig(
            encoder=ScaleAdaptiveEncoderConfig(node_channels=width, widths=(2 * wide,)),
            regression=DistributionRegressionConfig(widths=(2 * wide,)),
            offsets_from="proposal",
            loss=DARLossConfig(beta=0.1),
        ),
    )
