"""A trained model's layout, for other objects."""

import statistics

from davnet.data.transforms.preprocessing import MEASURED
from davnet.models import DetectorConfig
from davnet.structures.task import Task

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
    return model.scaled(ratio).replace(changes)


def _typical_side(task: Task) -> float:
    return statistics.median(statistics.mean(each.size) for each in task.classes)
