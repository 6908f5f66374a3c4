"""A trained model's layout, for other objects."""

import statistics
from typing import Any

from davnet.data.transforms.preprocessing import MEASURED
from davnet.models.detector import DetectorConfig
from davnet.structures.task import Task

_LENGTHS = {"radius", "margin", "reach", "positive_within", "negative_beyond", "voxel_size"}
"""The built-in components' fields that are in metres."""
_LIKE_SCALE = 1.5


def adapted(model: DetectorConfig, task: Task) -> DetectorConfig:
    """``model`` with the classes of ``task``. If those are of quite another size, its lengths follow them."""
    ratio = _typical_side(task) / _typical_side(model.task)
    ratio = 1 if 1 / _LIKE_SCALE < ratio < _LIKE_SCALE else ratio
    changes = {
        "task": task.replace(scale=model.task.scale * ratio),
        "protocol": None,
        "preprocessing": model.preprocessing.replace(
            dict.fromkeys((*MEASURED, "x_range", "y_range", "keep_beyond", "scene_width")), intensity_range=(0, 1)
        ),
    }
    return DetectorConfig.model_validate(_scaled(model.model_dump(), ratio) | changes)


def _typical_side(task: Task) -> float:
    return statistics.median(statistics.mean(each.size) for each in task.classes)


def _scaled(node: Any, ratio: float) -> Any:
    if isinstance(node, dict):
        return {
            key: value * ratio if key in _LENGTHS and value else _scaled(value, ratio) for key, value in node.items()
        }
    return [_scaled(each, ratio) for each in node] if isinstance(node, list | tuple) else node
