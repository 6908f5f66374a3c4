"""Starting from another model's weights."""

import warnings
from pathlib import Path

from davnet.detector import Detector, load
from davnet.errors import InputError
from davnet.files import PathLike
from davnet.training.checkpoint import Checkpoint


def initialise(detector: Detector, source: Detector | PathLike) -> None:
    """Copy each layer of ``source`` whose name and shapes fit, and warn of the layers that start afresh.

    ``source`` is a detector, a model file or a run's checkpoint. Size priors stay the detector's own.
    """
    if isinstance(source, Detector):
        theirs = source.state_dict()
    elif Path(source).suffix == ".pt":
        theirs = Checkpoint.load(Path(source)).weights
    else:
        theirs = load(source).state_dict()
    ours = detector.state_dict()
    misfits = [name for name in ours if name not in theirs or theirs[name].shape != ours[name].shape]
    reset = dict.fromkeys(_layer(name) for name in misfits)
    fitting = {name: theirs[name] for name in ours if _layer(name) not in reset}
    if not fitting:
        raise InputError("none of the initial model's weights fit this recipe")
    detector.load_state_dict(fitting, strict=False)
    if reset:
        warnings.warn(f"the initial model has no fitting weights for: {', '.join(reset)}", stacklevel=3)


def _layer(weight_name: str) -> str:
    return weight_name.rpartition(".")[0].removesuffix(".linear").removesuffix(".norm")
