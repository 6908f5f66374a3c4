"""IA-SSD for KITTI as published, and the same detector with DAVNet's refinement."""

import math

from davnet.backbones import PointNet2Config
from davnet.data import Augmentation, Pasting, PreprocessingConfig
from davnet.data.layouts import kitti
from davnet.heads import DARConfig, DARLossConfig, DistributionRegressionConfig, IASSDHeadConfig, VotingConfig
from davnet.inference.postprocessing import Postprocessing
from davnet.layers import BallConfig, SetAbstractionConfig, Widths
from davnet.losses import ContextualCentroidLossConfig, InBoxAssignerConfig
from davnet.models import DetectorConfig
from davnet.recipes.optimisers import AdamWConfig
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import CosineCycle, Schedule
from davnet.samplers import CentroidAwareSamplerConfig

UNSCALED_DAR_LOSS = DARLossConfig(box=1, distribution_focal=0.25, iou=1, beta=0.1)
"""For a first stage whose terms lack VoteNet's common factor of 10."""


def iassd_kitti() -> Recipe:
    """IA-SSD as its authors' code trains it."""
    model = DetectorConfig(
        task=kitti.TASK,
        preprocessing=PreprocessingConfig(
            points=16_384,
            height=False,
            intensity=True,
            x_range=(0, 70.4),
            y_range=(-40, 40),
            keep_beyond=40,
            scene_width=80,
        ),
        backbone=PointNet2Config(
            stages=(
                _stage(4096, (0.2, 0.8), (16, 16, 32), (32, 32, 64), fuse=64),
                _stage(1024, (0.8, 1.6), (64, 64, 128), (64, 96, 128), fuse=128),
                _stage(512, (1.6, 4.8), (128, 128, 256), (128, 256, 256), fuse=256).replace(sampler=_sampler(128)),
            ),
            propagations=(),
        ),
        voting=VotingConfig(widths=(128,), adjust_features=False, normalise=False, count=256, sampler=_sampler(256)),
        # The published loss is a mean over x, y and z, where ours is a sum.
        vote_loss=ContextualCentroidLossConfig(weight=1 / 3, pull=0, margin=0.5, beta=1, balance="classes"),
        head=IASSDHeadConfig(),
        assigner=InBoxAssignerConfig(),
        postprocessing=Postprocessing(min_confidence=0.1, min_points=0, nms_iou=0.01, nms_from_above=True),
    )
    pasting = Pasting(fill_to={"Car": 20, "Pedestrian": 15, "Cyclist": 15})
    return Recipe(
        name="iassd-kitti",
        model=model,
        background=kitti.OTHER_CLASSES,
        augmentation=Augmentation(flip_y=True, rotation=math.pi / 4, scale=(0.95, 1.05), pasting=pasting),
        schedule=Schedule(
            epochs=80,
            learning_rate=0.01,
            decay=CosineCycle(),
            weight_decay=0.01,
            optimiser=AdamWConfig(beta2=0.99),
            gradient_clip=10,
        ),
    )


def davnet_kitti() -> Recipe:
    """IA-SSD with DAVNet's refiner on top."""
    refiner = DARConfig(
        regression=DistributionRegressionConfig(centre_range=(-0.5, 0.5), size_range=(-0.5, 0.5)),
        offsets_from="proposal",
        loss=UNSCALED_DAR_LOSS,
    )
    changes = {"model.refiner": refiner, "model.postprocessing.min_confidence": 0.05}  # It is now a product of two.
    return iassd_kitti().replace(changes, name="davnet-kitti")


def _stage(count: int, radii: tuple[float, float], near: Widths, far: Widths, fuse: int) -> SetAbstractionConfig:
    return SetAbstractionConfig(
        count=count,
        radius=radii[0],
        neighbours=16,
        widths=near,
        more_scales=(BallConfig(radius=radii[1], neighbours=32, widths=far),),
        fuse=(fuse,),
        offsets_in_radii=False,
    )


def _sampler(width: int) -> CentroidAwareSamplerConfig:
    return CentroidAwareSamplerConfig(widths=(width,), margin=0.25, weight=0.5, soft_target=True)
