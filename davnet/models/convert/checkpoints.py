"""Reading another library's checkpoint without running any of it, and fitting its weights to a detector."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from davnet.errors import InputError
from davnet.models.detector import Detector


class _Inert:
    """Stands in for each class or function that a checkpoint names besides its tensors, as mmengine's logs do."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def load_checkpoint(path: Path) -> Any:
    """Its tensors and plain containers. Any other object becomes an inert stand-in."""
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    # Torch only lets a checkpoint fill containers of the plain types.
    stand_ins = [(dict if name.endswith("Dict") else _Inert, name) for name in foreign]
    with torch.serialization.safe_globals(list(stand_ins)):
        return torch.load(path, map_location="cpu", weights_only=True)


def without_kernel_axes(name: str, tensor: object) -> Tensor:
    """The weight of a 1x1 convolution as that of a linear layer."""
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{name} is not a tensor")
    return tensor.flatten(1) if tensor.dim() > 2 else tensor


def with_weights(detector: Detector, weights: dict[str, Tensor], path: Path) -> Detector:
    """``detector``, ready to predict. The ``weights`` must be all that it has, but for the refiner's."""
    ours = {name: tensor for name, tensor in detector.state_dict().items() if not name.startswith("refiner.")}
    for name in sorted(ours | weights):
        found, wanted = (tuple(each[name].shape) if name in each else "absent" for each in (weights, ours))
        if found != wanted and not (found == "absent" and name.endswith("num_batches_tracked")):
            raise InputError(f"{path} does not fit this recipe: {name} is {found} there and {wanted} here")
    detector.load_state_dict(weights, strict=False)
    return detector.eval()
