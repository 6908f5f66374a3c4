"""A DAVNet that takes a step in a few milliseconds."""

from davnet import DetectorConfig, ObjectClass, Task
from davnet.backbones import PointNet2Config
from davnet.data import Augmentation, PreprocessingConfig
from davnet.heads import (
    DARConfig,
    DistributionRegressionConfig,
    ScaleAdaptiveEncoderConfig,
    VoteNetHeadConfig,
    VotingConfig,
)
from davnet.layers import SetAbstractionConfig
from davnet.recipes import Recipe, Schedule

TASK = Task(classes=(ObjectClass(name="chair", size=(0.5, 0.5, 0.9)), ObjectClass(name="table", size=(1.2, 0.8, 0.7))))


def stage(count, radius, **fields):
    return SetAbstractionConfig(count=count, radius=radius, neighbours=8, widths=(16, 16), **fields)


def tiny_model(task=TASK):
    return DetectorConfig(
        task=task,
        preprocessing=PreprocessingConfig(points=512),
        backbone=PointNet2Config(stages=(stage(128, 0.4), stage(32, 0.8)), propagations=((16,),)),
        voting=VotingConfig(widths=(16,)),
        head=VoteNetHeadConfig(clustering=stage(32, 0.4), widths=(16,)),
        refiner=DARConfig(
            encoder=ScaleAdaptiveEncoderConfig(grid=2, node_channels=4, widths=(16,)),
            regression=DistributionRegressionConfig(widths=(16,), bins=8),
        ),
    )


def tiny_recipe(task=TASK, steps=4):
    return Recipe(
        name="tiny",
        model=tiny_model(task),
        augmentation=Augmentation(flip_x=True, rotation=0.5, scale=(0.9, 1.1)),
        schedule=Schedule(batch_size=2, steps=steps, learning_rate=0.01),
    )
