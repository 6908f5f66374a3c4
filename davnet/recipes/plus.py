"""The DAVNet that `auto` trains, at any width, and as recipes for the three benchmarks.

Its lengths are VoteNet's, times the task's scale.
"""

import math

from davnet.backbones import BackboneConfig, PointNet2Config
from davnet.data import PreprocessingConfig
from davnet.data.statistics import FURNITURE_SIDE
from davnet.heads import (
    DARConfig,
    DARLossConfig,
    DistributionRegressionConfig,
    ScaleAdaptiveEncoderConfig,
    VoteNetHeadConfig,
    VoteNetLossWeights,
    VotingConfig,
)
from davnet.layers import SetAbstractionConfig
from davnet.losses import ContextualCentroidLossConfig, DistanceAssignerConfig
from davnet.models import DetectorConfig
from davnet.recipes.lidar import davnet_kitti
from davnet.recipes.optimisers import MuonConfig
from davnet.recipes.published import davnet_scannet, davnet_sunrgbd
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import Schedule
from davnet.samplers import ClassAwareSamplerConfig, FarthestPointSamplerConfig
from davnet.structures.task import Task

FULL_WIDTH = 64
SCHEDULE = Schedule(learning_rate=0.006, optimiser=MuonConfig(), weight_decay=0.01, gradient_clip=10)


def davnet_plus_sunrgbd() -> Recipe:
    """`auto`'s model at full width, with SUN RGB-D's input and protocol."""
    return _with_every_seed_voting(_improved(davnet_sunrgbd(), "davnet-plus-sunrgbd"))


def davnet_plus_scannet() -> Recipe:
    """`auto`'s model at full width, with ScanNet's input and protocol."""
    recipe = _with_every_seed_voting(_improved(davnet_scannet(), "davnet-plus-scannet"))
    return recipe.replace({"augmentation.quarter_turns": True, "augmentation.scale": (0.9, 1.1)})


def davnet_plus_kitti() -> Recipe:
    """`auto`'s model at full width, with IA-SSD's input for KITTI."""
    recipe = davnet_kitti()
    car = recipe.model.task.classes[0]
    recipe = recipe.replace({"model.task.scale": math.fsum(car.size) / 3 / FURNITURE_SIDE})
    return _improved(recipe, "davnet-plus-kitti")


def _improved(published: Recipe, name: str) -> Recipe:
    """With the benchmark's own input, augmentation, epochs and postprocessing."""
    old = published.model
    model = plus_model(old.task, FULL_WIDTH, old.preprocessing)
    model = model.replace(postprocessing=old.postprocessing, protocol=old.protocol)
    # A run of hours needs a lower rate than one of minutes.
    schedule = SCHEDULE.replace(epochs=published.schedule.epochs, learning_rate=0.002)
    return published.replace(name=name, model=model, schedule=schedule)


def _with_every_seed_voting(recipe: Recipe) -> Recipe:
    """In a furnished room half of the seeds lie on objects, and the best-scored leave out whole windows and doors.

    So the sampler picks the centres of clusters instead, spread over all the votes that may be for an object.
    """
    voting = recipe.model.voting
    assert voting is not None
    return recipe.replace(
        {
            "model.voting": voting.replace(count=None, sampler=FarthestPointSamplerConfig()),
            "model.head.clustering.sampler": voting.sampler.replace(spread=True),
        }
    )


def plus_model(
    task: Task, width: int, inputs: PreprocessingConfig, backbone: BackboneConfig | None = None
) -> DetectorConfig:
    """``width`` is the first layer's channels."""
    wide, margin = 4 * width, 0.02 * task.scale
    return DetectorConfig(
        task=task,
        preprocessing=inputs,
        backbone=backbone or _pointnet2(task, width, inputs.points),
        voting=VotingConfig(
            widths=(wide,),
            normalise=False,
            count=32 * width,
            sampler=ClassAwareSamplerConfig(widths=(2 * width,), margin=margin),
        ),
        vote_loss=ContextualCentroidLossConfig(margin=margin, pull=0),
        head=VoteNetHeadConfig(
            clustering=scaled_stage(task, min(256, 8 * width), 0.3, wide, wide),
            widths=(wide, wide),
            sample_seeds_in_eval=False,
            # Until the bin is learned the residual is noise, and the refiner corrects it anyway.
            weights=VoteNetLossWeights(heading_bin=3, heading_residual=1),
            reach=task.scale,
        ),
        assigner=scaled_assigner(task),
        refiner=DARConfig(
            encoder=ScaleAdaptiveEncoderConfig(node_channels=min(32, width), widths=(2 * wide,), surface=True),
            regression=DistributionRegressionConfig(widths=(2 * wide,)),
            offsets_from="proposal",
            passes=2,
            loss=DARLossConfig(beta=0.1),
        ),
    )


def scaled_assigner(task: Task) -> DistanceAssignerConfig:
    """VoteNet's, with its distances times the task's scale."""
    return DistanceAssignerConfig(positive_within=0.3 * task.scale, negative_beyond=0.6 * task.scale)


def scaled_stage(task: Task, count: int, radius: float, *widths: int) -> SetAbstractionConfig:
    """A stage of 16 neighbours, whose ``radius`` is in units of the task's scale."""
    return SetAbstractionConfig(count=count, radius=radius * task.scale, neighbours=16, widths=widths)


def _pointnet2(task: Task, width: int, points: int) -> BackboneConfig:
    wide = 4 * width
    return PointNet2Config(
        stages=(
            scaled_stage(task, points // 4, 0.2, width, 2 * width),
            scaled_stage(task, max(32 * width, points // 16), 0.4, 2 * width, wide),
            scaled_stage(task, max(8 * width, points // 64), 0.8, wide, wide),
            scaled_stage(task, 4 * width, 1.2, wide, wide),
        ),
        propagations=((wide,), (wide,), (wide, wide)),
    )
