"""What a model records of its training scans, so that other scans can be made like them."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from davnet.data.geometry import inside, rotation
from davnet.data.scans import read_points
from davnet.data.statistics import measure_features, survey_scans
from davnet.data.transforms.cropping import extents_of
from davnet.data.transforms.preprocessing import Preprocessing, floor_of
from davnet.inference.lean import LEAST_LEAN, levelling
from davnet.inference.pose import view_of
from davnet.recipes import Recipe
from davnet.structures.scene import Floats, PointCloud, Scene

_SURVEYED_SCANS, _SURVEYED_POINTS = 24, 50_000
_EXCEPTIONS = 0.15
"""The share of scans or boxes that may break a rule which holds for the set."""
_FEWEST_VIEWS = 5


def measured_preprocessing(recipe: Recipe, scenes: Sequence[Scene], intensity_optional: bool) -> dict[str, Any]:
    """The fields of `PreprocessingConfig` that are measured on ``scenes``. Those that ``recipe`` sets are kept."""
    survey, inputs = survey_scans(scenes), recipe.model.preprocessing
    labelled = [scene for scene in scenes if scene.names]
    clouds, boxes = [], []
    for scene in (each.fetch() for each in labelled[:: 1 + (len(labelled) - 1) // _SURVEYED_SCANS]):
        clouds.append(_thinned(read_points(scene.scan)))
        boxes.append(scene.boxes)
    measures_intensity = inputs.intensity and inputs.intensity_range == (0, 1) and survey.intensity_range
    intensity_range = measures_intensity or inputs.intensity_range
    with_storeys = replace(inputs.build(recipe.model.task), storeys=True)
    augmentation = recipe.augmentation
    faces_one_way = (
        recipe.model.task.oriented and augmentation.rotation < math.pi / 2 and not augmentation.quarter_turns
    )
    found = {
        "storeys": _storeys_keep_objects(with_storeys, clouds, boxes),
        "upright": bool(np.mean([_can_be_levelled(cloud.xyz) for cloud in clouds]) >= 1 - 2 * _EXCEPTIONS),
        "view": _common_view(clouds) if faces_one_way else None,
        "aspect": float(np.percentile([_aspect(cloud.xyz) for cloud in clouds], 90)),
        "missing_intensity": _typical_intensity(clouds, *intensity_range) if intensity_optional else None,
    }
    return {name: value for name, value in found.items() if getattr(inputs, name) is None} | {
        "scene_width": augmentation.max_width() or max(survey.width, inputs.scene_width or 0) or None,
        "intensity_range": intensity_range,
        "features": measure_features(inputs.features, scenes),
    }


def _thinned(cloud: PointCloud) -> PointCloud:
    return cloud.subset(np.arange(0, len(cloud), 1 + len(cloud) // _SURVEYED_POINTS))


def _storeys_keep_objects(preprocessing: Preprocessing, clouds: list[PointCloud], boxes: list[Floats]) -> bool:
    """False for such sets as cartons seen from above, whose tops could pass for a floor."""
    harmed = 0
    for cloud, own in zip(clouds, boxes, strict=True):
        if (parts := preprocessing.parts(cloud))[0] is cloud:
            continue
        held = np.array([inside(part.xyz, own).sum(axis=0) for part in parts])
        floors = np.array([floor_of(part.xyz) for part in parts])[held.argmax(axis=0)]
        harmed += int(((2 * held.max(axis=0) < inside(cloud.xyz, own).sum(axis=0)) | (own[:, 2] < floors)).sum())
    return harmed <= _EXCEPTIONS * sum(map(len, boxes))


def _can_be_levelled(xyz: Floats) -> bool:
    """Whether the scan, once tilted, is set back as it was. Not if it leans, or shows too few surfaces."""
    tilt = rotation([math.radians(15), math.radians(15), 0], "xy")
    level = levelling(xyz @ tilt.T)
    return level is not None and (level @ tilt)[2, 2] > math.cos(LEAST_LEAN)


def _aspect(xyz: Floats) -> float:
    extents = extents_of(xyz)
    return float(extents[2] / max(extents[:2].min(), 1e-9))


def _common_view(clouds: list[PointCloud]) -> float | None:
    views = [view_of(cloud.xyz) for cloud in clouds]
    mean = sum(cmath.exp(1j * view) for view in views if view is not None) / len(views)
    return cmath.phase(mean) if len(views) >= _FEWEST_VIEWS and abs(mean) > 1 - _EXCEPTIONS else None


def _typical_intensity(clouds: list[PointCloud], low: float, high: float) -> float | None:
    medians = [np.median(cloud.intensity) for cloud in clouds if cloud.intensity is not None and len(cloud)]
    return (float(np.median(medians)) - low) / (high - low) if medians else None
