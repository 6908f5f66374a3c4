"""TR3D, by Rukhovich, Vorontsova and Konushin, as their code trains it; and a narrow one for any data."""

import math

from davnet.backbones import SparseResNetConfig
from davnet.data import Augmentation, PreprocessingConfig
from davnet.data.layouts import scannet, sunrgbd
from davnet.heads import DARConfig, DenseHeadConfig, DistributionRegressionConfig, ScaleAdaptiveEncoderConfig
from davnet.inference.postprocessing import Postprocessing
from davnet.losses import NearestPointsAssignerConfig
from davnet.models import DetectorConfig
from davnet.recipes.lidar import UNSCALED_DAR_LOSS
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import Schedule, StepDecay
from davnet.structures.task import Task

TR3D_PROTOCOL = Postprocessing(min_confidence=0.01, min_points=0, nms_iou=0.5, nms_from_above=True, nms_each_class=True)
"""What its published scores use."""


def tr3d_sunrgbd() -> Recipe:
    """The published TR3D for SUN RGB-D. It needs colour."""
    return Recipe(
        name="tr3d-sunrgbd",
        model=_published(sunrgbd.TASK, "bed table sofa desk bookshelf", scene_width=8),
        augmentation=Augmentation(flip_x=True, rotation=math.radians(30), scale=(0.85, 1.15), translation=0.1),
        schedule=_schedule(repeats=5),
    )


def tr3d_scannet() -> Recipe:
    """The published TR3D for ScanNet. It needs colour."""
    return Recipe(
        name="tr3d-scannet",
        model=_published(scannet.TASK, "bed sofa table window bookshelf counter desk curtain bathtub", scene_width=10),
        augmentation=Augmentation(flip_x=True, flip_y=True, rotation=0.02, scale=(0.9, 1.1), translation=0.1),
        schedule=_schedule(repeats=15),
    )


def narrow_tr3d(
    task: Task, preprocessing: PreprocessingConfig, width: int = 32, refined: bool = False
) -> DetectorConfig:
    """A TR3D that learns in minutes on a CPU, with voxels that follow the task's scale.

    ``width`` is its first stage's channels. ``refined`` puts `auto`'s kind of refiner on top.
    """
    refiner = DARConfig(
        encoder=ScaleAdaptiveEncoderConfig(node_channels=16, widths=(4 * width,), surface=True),
        regression=DistributionRegressionConfig(widths=(4 * width,)),
        offsets_from="proposal",
        passes=2,
        loss=UNSCALED_DAR_LOSS,
    )
    return DetectorConfig(
        task=task,
        preprocessing=preprocessing,
        backbone=SparseResNetConfig(
            voxel_size=0.025 * task.scale,
            stem=width,
            widths=(width, 2 * width, 2 * width),
            blocks=(1, 1, 1),
            out_channels=width,
        ),
        voting=None,
        head=DenseHeadConfig(most_proposals=128),
        assigner=NearestPointsAssignerConfig(),
        refiner=refiner if refined else None,
    )


def _published(task: Task, large_classes: str, scene_width: float) -> DetectorConfig:
    return DetectorConfig(
        task=task,
        preprocessing=PreprocessingConfig(points=100_000, height=False, colour=True, scene_width=scene_width),
        backbone=SparseResNetConfig(voxel_size=0.01, geometry=False, from_floor=False),
        voting=None,
        head=DenseHeadConfig(published_distance=True),
        assigner=NearestPointsAssignerConfig(levels={name: int(name in large_classes.split()) for name in task.names}),
        protocol=TR3D_PROTOCOL,
    )


def _schedule(repeats: int) -> Schedule:
    """Each of its twelve epochs goes through the data ``repeats`` times."""
    decay = StepDecay(at_epochs=(8 * repeats, 11 * repeats))
    return Schedule(batch_size=16, epochs=12 * repeats, decay=decay, weight_decay=0.0001, gradient_clip=10)
