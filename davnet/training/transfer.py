"""Starting from another model's weights."""

import warnings
from pathlib import Path

from torch import Tensor

from davnet.detector import Detector, load
from davnet.errors import InputError
from davnet.files import PathLike
from davnet.task import ObjectClass, Task
from davnet.training.checkpoint import Checkpoint


def initialise(detector: Detector, source: Detector | PathLike) -> None:
    """Copy each layer of ``source`` whose name and shapes fit, and warn of the layers that start afresh.

    ``source`` is a detector, a model file or a run's checkpoint. Size priors stay the detector's own, and
    layers that score each class are only copied if the classes are the same.
    """
    task, theirs = _task_and_weights(source)
    ours = detector.state_dict()
    misfits = _misfits(ours, theirs)
    if [name.casefold() for name in task.names] != [name.casefold() for name in detector.config.task.names]:
        misfits += _class_weights(detector)
    reset = dict.fromkeys(_layer(name) for name in misfits)
    fitting = {name: theirs[name] for name in ours if _layer(name) not in reset}
    if not fitting:
        raise InputError("none of the initial model's weights fit this recipe")
    detector.load_state_dict(fitting, strict=False)
    if reset:
        warnings.warn(f"the initial model has no fitting weights for: {', '.join(reset)}", stacklevel=3)


def _task_and_weights(source: Detector | PathLike) -> tuple[Task, dict[str, Tensor]]:
    if not isinstance(source, Detector) and Path(source).suffix == ".pt":
        checkpoint = Checkpoint.load(Path(source))
        return checkpoint.recipe.model.task, checkpoint.weights
    detector = source if isinstance(source, Detector) else load(source)
    return detector.config.task, detector.state_dict()


def _misfits(ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> list[str]:
    return [name for name in ours if name not in theirs or theirs[name].shape != ours[name].shape]


def _class_weights(detector: Detector) -> list[str]:
    """Those whose shape follows the number of classes, which finds them in a user's own head too."""
    more = [ObjectClass(name=str(i), size=(1, 1, 1)) for i in range(len(detector.config.task.classes) + 1)]
    return _misfits(detector.state_dict(), detector.config.replace({"task.classes": more}).build().state_dict())


def _layer(weight_name: str) -> str:
    return weight_name.rpartition(".")[0].removesuffix(".linear").removesuffix(".norm")
