"""3D object detection in point clouds."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from davnet import backbones, data, heads, layers, losses, metrics, ops, recipes, samplers
    from davnet.checks import check
    from davnet.detector import Detector, DetectorConfig, load
    from davnet.errors import DavnetError, InputError, TrainingDivergedError
    from davnet.evaluation import evaluate
    from davnet.inference.exporting import export, load_program
    from davnet.inference.postprocessing import Postprocessing
    from davnet.recall import sampling_recall
    from davnet.scan_format import ScanFormat
    from davnet.scene import Detections, PointCloud, Scene
    from davnet.task import ObjectClass, Task
    from davnet.training import train
    from davnet.views import show

__all__ = [
    "DavnetError",
    "Detections",
    "Detector",
    "DetectorConfig",
    "InputError",
    "ObjectClass",
    "PointCloud",
    "Postprocessing",
    "ScanFormat",
    "Scene",
    "Task",
    "TrainingDivergedError",
    "backbones",
    "check",
    "data",
    "evaluate",
    "export",
    "heads",
    "layers",
    "load",
    "load_program",
    "losses",
    "metrics",
    "ops",
    "recipes",
    "samplers",
    "sampling_recall",
    "show",
    "train",
]

_DEFINED_IN = {
    "checks": ("check",),
    "detector": ("Detector", "DetectorConfig", "load"),
    "errors": ("DavnetError", "InputError", "TrainingDivergedError"),
    "evaluation": ("evaluate",),
    "inference.exporting": ("export", "load_program"),
    "inference.postprocessing": ("Postprocessing",),
    "recall": ("sampling_recall",),
    "scan_format": ("ScanFormat",),
    "scene": ("Detections", "PointCloud", "Scene"),
    "task": ("ObjectClass", "Task"),
    "training": ("train",),
    "views": ("show",),
}

if not TYPE_CHECKING:
    # Names load on first use, so that `davnet --help` does not wait for torch.
    def __getattr__(name: str) -> Any:
        for module, names in _DEFINED_IN.items():
            if name in names:
                return getattr(importlib.import_module(f"davnet.{module}"), name)
        if name in __all__:
            return importlib.import_module(f"davnet.{name}")
        raise AttributeError(f"module 'davnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
