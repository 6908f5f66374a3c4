"""Starting from another model's weights."""

import warnings
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from davnet.errors import InputError
from davnet.files import PathLike, as_path
from davnet.models import Detector, DetectorConfig, load
from davnet.models.model_file import check_finite
from davnet.structures.names import class_key
from davnet.structures.task import ObjectClass
from davnet.training.checkpoint import Checkpoint


class Start(NamedTuple):
    """The model that a run takes its first weights from."""

    config: DetectorConfig
    weights: dict[str, Tensor]


def read_start(source: Detector | PathLike) -> Start:
    """From a detector, a model file or a run's checkpoint."""
    if isinstance(source, Detector):
        check_finite(Path("init"), source.state_dict())
    elif as_path(source).suffix == ".pt":
        checkpoint = Checkpoint.load(as_path(source))
        return Start(checkpoint.recipe.model, checkpoint.weights)
    detector = source if isinstance(source, Detector) else load(as_path(source))
    return Start(detector.config, detector.state_dict())


def initialise(detector: Detector, start: Start) -> None:
    """Copy each layer of ``start`` whose name and shapes fit, and warn of the layers that start afresh.

    Size priors stay the detector's own, and layers that score each class are only copied if the classes are the same.
    """
    task, theirs = start.config.task, start.weights
    ours = detector.state_dict()
    misfits = _misfits(ours, theirs)
    if [class_key(name) for name in task.names] != [class_key(name) for name in detector.config.task.names]:
        misfits += _class_weights(detector)
    reset = dict.fromkeys(_layer(name) for name in misfits)
    fitting = {name: theirs[name] for name in ours if _layer(name) not in reset}
    if not fitting:
        raise InputError("none of the initial model's weights fit this recipe")
    detector.load_state_dict(fitting, strict=False)
    if reset:
        warnings.warn(f"the initial model has no fitting weights for: {', '.join(reset)}", stacklevel=3)


def _misfits(ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> list[str]:
    return [name for name in ours if name not in theirs or theirs[name].shape != ours[name].shape]


def _class_weights(detector: Detector) -> list[str]:
    """Those whose shape follows the number of classes, which finds them in a user's own head too."""
    more = [ObjectClass(name=str(i), size=(1, 1, 1)) for i in range(len(detector.config.task.classes) + 1)]
    return _misfits(detector.state_dict(), detector.config.replace({"task.classes": more}).build().state_dict())


def _layer(weight_name: str) -> str:
    return weight_name.rpartition(".")[0].removesuffix(".linear").removesuffix(".norm")
