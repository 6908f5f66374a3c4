"""The published models, made small enough to train in minutes on one core."""

from functools import partial

import davnet
from davnet.backbones import PointNet2Config
from davnet.data import PreprocessingConfig
from davnet.heads import (
    DARConfig,
    DistributionRegressionConfig,
    ScaleAdaptiveEncoderConfig,
    VoteNetHeadConfig,
    VotingConfig,
)
from davnet.recipes import Recipe, Schedule
from davnet.recipes.plus import scaled_assigner, scaled_stage

NARROWER = 4


def small_davnet(scenes):
    """The paper's parts and losses, with its lengths scaled to the objects. Votes have VoteNet's L1 in every row."""
    task = davnet.data.derive_task(scenes)
    stage = partial(scaled_stage, task)
    stages = stage(1024, 0.2, 16, 32), stage(512, 0.4, 32, 64), stage(128, 0.8, 64, 64), stage(64, 1.2, 64, 64)
    model = davnet.DetectorConfig(
        task=task,
        preprocessing=PreprocessingConfig(points=4096),
        backbone=PointNet2Config(stages=stages, propagations=((64,), (64, 64))),
        voting=VotingConfig(widths=(64,)),
        head=VoteNetHeadConfig(clustering=stage(128, 0.3, 64, 64), widths=(64, 64)),
        assigner=scaled_assigner(task),
        refiner=DARConfig(
            offsets_from="cluster",
            encoder=ScaleAdaptiveEncoderConfig(node_channels=16, widths=(128,)),
            regression=DistributionRegressionConfig(widths=(128,)),
        ),
    )
    return Recipe(
        model=model,
        augmentation=davnet.recipes.get("davnet-sunrgbd").augmentation,
        # The paper's own schedule needs a hundred times as many steps.
        schedule=Schedule(batch_size=4, learning_rate=0.006, weight_decay=0.01, gradient_clip=10),
    )


def small_iassd(sampler=None):
    """With ``sampler`` in place of its two learned ones, if given."""
    recipe = Recipe(**_narrowed(davnet.recipes.get("iassd-kitti").model_dump(mode="json")))
    places = ["model.backbone.stages.2.sampler", "model.voting.sampler"] if sampler else []
    return recipe.replace({"schedule.batch_size": 2} | dict.fromkeys(places, sampler))


def _narrowed(settings):
    if isinstance(settings, list):
        return [_narrowed(each) for each in settings]
    if not isinstance(settings, dict):
        return settings
    return {
        key: [max(16, width // NARROWER) for width in value] if key in ("widths", "fuse") else _narrowed(value)
        for key, value in settings.items()
    }
