"""A DAVNet fitted to the user's objects and time."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from davnet.backbones import BackboneConfig, SparseUNetConfig
from davnet.data import Augmentation, DataSource, Pasting, PreprocessingConfig, as_scenes, derive_task
from davnet.data.statistics import Survey, survey_scans
from davnet.layers import PoolingConfig
from davnet.models import DetectorConfig
from davnet.recipes.crowding import most_boxes, with_room
from davnet.recipes.overlaps import keeping_labels
from davnet.recipes.plus import FULL_WIDTH, SCHEDULE, plus_model
from davnet.recipes.recipe import Recipe
from davnet.structures.names import class_key
from davnet.structures.scene import Scene
from davnet.structures.task import Task

DEFAULT_MINUTES = 15.0
GPU_WORTH = 30
"""How many minutes on a small CPU one minute on a GPU counts for. An estimate, which sizes the model and its decay."""
STEPS_A_MINUTE = 1000 / 3
"""On a small CPU. An estimate, which only sets the weight decay."""
FEW_BOXES = 2000
"""A set with fewer shows too few arrangements of its objects, so more are made by pasting."""
FEW_POINTS_ON_OBJECTS = 0.1
"""Where objects hold less than this share of a scan, as with a LiDAR, more points are drawn."""
MORE_POINTS = 3
SMALLEST_CROP = 8
"""In units of the task's scale: a large room, for furniture."""
BOXES_A_CROP = 256
"""A step's memory grows with the square of a scene's boxes, so scenes with many times this number are cropped."""


def auto(data: DataSource, minutes: float | None = None, gpus: int = 0, sparse: bool = False) -> Recipe:
    """Classes, sizes and radii come from ``data``, and the model's size from ``minutes`` and ``gpus``.

    ``sparse`` puts the sparse-voxel U-Net in place of PointNet++.
    """
    scenes = as_scenes(data)
    task = derive_task(scenes)
    minutes = DEFAULT_MINUTES if minutes is None else minutes
    schedule = SCHEDULE.replace(batch_size=8 * gpus if gpus else 4, minutes=minutes)
    survey = survey_scans(scenes)
    thin = survey.on_objects < FEW_POINTS_ON_OBJECTS
    more = MORE_POINTS if thin else 1
    effort = minutes * (GPU_WORTH * gpus if gpus else 1) / more
    width = _width(effort)
    points = max(256 * width, min(256 * width * more, survey.points // 1024 * 1024))
    # Outdoors there is no one floor to measure height from.
    inputs = PreprocessingConfig(points=points, height=not thin, intensity=thin and bool(survey.intensity_range))
    crop = _crop(survey, task, points, most_boxes(scenes))
    pasting = None if crop else pasting_for(scenes, task)
    model = plus_model(task, width, inputs, _sparse_unet(task, width, points) if sparse else None)
    return Recipe(
        name="auto-sparse" if sparse else "auto",
        model=able_to_find(model, scenes, survey, crop),
        augmentation=_augmentation(scenes, task, survey, thin).replace(crop=crop, pasting=pasting),
        schedule=schedule.replace(weight_decay=weight_decay_for(STEPS_A_MINUTE * effort)),
    )


def able_to_find(model: DetectorConfig, scenes: Sequence[Scene], survey: Survey, crop: float | None) -> DetectorConfig:
    """``model`` with proposals for all the labels of any scene, or square of ``crop``, and NMS that keeps them."""
    roomy = with_room(model, most_boxes(scenes, crop), survey.on_objects)
    return roomy.replace(postprocessing=keeping_labels(model.postprocessing, scenes))


def _crop(survey: Survey, task: Task, points: int, boxes: int) -> float | None:
    """A square that holds about twice the drawn ``points`` and `BOXES_A_CROP`, if a scene holds far more of either."""
    share = min(2 * points / max(1, survey.points), BOXES_A_CROP / boxes)
    width = max(SMALLEST_CROP * task.scale, survey.width * math.sqrt(share))
    return width if width < survey.width / 2 else None


def _augmentation(scenes: Sequence[Scene], task: Task, survey: Survey, thin: bool) -> Augmentation:
    if not task.oriented:
        return Augmentation(flip_x=True, quarter_turns=True, scale=(0.85, 1.15))
    boxes = np.concatenate([scene.boxes for scene in scenes])
    # In traffic most objects lie along one line. With few points on each, keep their heading and size informative.
    traffic = thin and abs(np.exp(2j * boxes[:, 6]).mean()) >= 0.5
    if not traffic and survey.view_axis is None:
        return Augmentation(flip_x=True, rotation=math.pi, scale=(0.85, 1.15))
    # If all scans share a viewing direction, rotate only a little: it tells the model which sides are hidden.
    axis = int(np.abs(np.median(boxes[:, :2], axis=0)).argmax()) if survey.view_axis is None else survey.view_axis
    rotation, scale = (math.pi / 4, (0.92, 1.08)) if traffic else (math.pi / 6, (0.85, 1.15))
    return Augmentation(flip_x=axis == 1, flip_y=axis == 0, rotation=rotation, scale=scale)


def pasting_for(scenes: Sequence[Scene], task: Task) -> Pasting | None:
    """Object pasting that fits these scenes, or None if they have boxes enough."""
    counts = Counter(class_key(name) for scene in scenes for name in scene.names)
    if counts.total() >= FEW_BOXES:
        return None
    # Far more than a scene holds, since about half find no free place.
    fill_to = {name: min(20, math.ceil(8 * counts[class_key(name)] / len(scenes))) for name in task.names}
    return Pasting(fill_to=fill_to, probability=0.8, shift=1.5 * task.scale)


def _width(minutes: float) -> int:
    """The first layer's channels. A step costs about their cube, so a longer run also gets more steps."""
    return min(FULL_WIDTH, max(16, 8 * round(2 * math.pow(minutes / 3, 1 / 4))))


def weight_decay_for(steps: float) -> float:
    """Decay adds up over the steps, so a short run needs far more of it in each."""
    return min(0.3, max(SCHEDULE.weight_decay, 0.2 * math.sqrt(1000 / steps)))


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
