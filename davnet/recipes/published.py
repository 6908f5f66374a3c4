"""VoteNet and DAVNet as their papers train them. The components' defaults are the published layers."""

import math

from davnet.data import Augmentation, PreprocessingConfig
from davnet.data.layouts import scannet, sunrgbd
from davnet.heads import DARConfig, DistributionRegressionConfig
from davnet.inference.postprocessing import VOTENET_PROTOCOL
from davnet.models import DetectorConfig
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import Schedule, StepDecay

_VOTENET_SCHEDULE = Schedule(
    batch_size=8,
    epochs=180,
    learning_rate=0.001,
    decay=StepDecay(at_epochs=(80, 120, 160)),
    halve_norm_momentum_every=20,
)


def votenet_sunrgbd() -> Recipe:
    """VoteNet on 20,000 points, with oriented boxes."""
    return Recipe(
        name="votenet-sunrgbd",
        model=DetectorConfig(
            task=sunrgbd.TASK, preprocessing=PreprocessingConfig(scene_width=8), protocol=VOTENET_PROTOCOL
        ),
        augmentation=Augmentation(flip_x=True, rotation=math.radians(30), scale=(0.85, 1.15)),
        schedule=_VOTENET_SCHEDULE,
    )


def votenet_scannet() -> Recipe:
    """VoteNet on 40,000 points, with axis-aligned boxes."""
    preprocessing = PreprocessingConfig(points=40_000, scene_width=10)
    return Recipe(
        name="votenet-scannet",
        model=DetectorConfig(task=scannet.TASK, preprocessing=preprocessing, protocol=VOTENET_PROTOCOL),
        augmentation=Augmentation(flip_x=True, flip_y=True, rotation=math.radians(5)),
        schedule=_VOTENET_SCHEDULE,
    )


def davnet_sunrgbd() -> Recipe:
    """`votenet_sunrgbd` with the refiner, and the DAVNet paper's schedule."""
    return votenet_sunrgbd().replace(
        {"model.refiner": DARConfig()},
        name="davnet-sunrgbd",
        schedule=_VOTENET_SCHEDULE.replace(epochs=200, decay=StepDecay(at_epochs=(120, 160, 180))),
    )


def davnet_scannet() -> Recipe:
    """`votenet_scannet` with the refiner, and the DAVNet paper's schedule."""
    refiner = DARConfig(regression=DistributionRegressionConfig(size_range=(-1.0, 2.0)))
    return votenet_scannet().replace(
        {"model.refiner": refiner},
        name="davnet-scannet",
        schedule=_VOTENET_SCHEDULE.replace(learning_rate=0.01, decay=StepDecay(at_epochs=(120, 160))),
    )
