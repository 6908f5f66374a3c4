"""The model file: safetensors, with the config as JSON and a format version in its metadata."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, override

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from davnet.config import Config
from davnet.errors import InputError
from davnet.files import atomic_write, reading

FORMAT_VERSION = 2

_OTHER_FORMATS = (
    *(".bin", ".ckpt", ".engine", ".gguf", ".h5", ".keras", ".onnx", ".pb", ".pt", ".pt2", ".pth", ".tflite", ".trt"),
    *(".csv", ".gz", ".json", ".pickle", ".pkl", ".tar", ".txt", ".yaml", ".yml", ".zip"),
    *(".e57", ".las", ".laz", ".mat", ".npy", ".npz", ".pcd", ".ply"),
)
_USUAL_INTENSITY = 0.25
"""From 0 to 1: about that of a road in a LiDAR scan."""


def write_model_file(path: Path, config: Config, weights: Mapping[str, Tensor]) -> None:
    """Atomically. Weights that are not finite are refused."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path}: a model is saved as .safetensors, and {path.suffix} names another format")
    # Cloned, since safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}
    check_finite(path, tensors)
    metadata = {"davnet_format": str(FORMAT_VERSION), "config": config.model_dump_json(), "sha256": _digest(tensors)}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def read_model_file[StoredConfig: Config](
    path: Path, kind: type[StoredConfig]
) -> tuple[StoredConfig, dict[str, Tensor]]:
    """The config, brought up to the present format, and the weights, checked against their digest."""
    with reading(path, "a davnet model"), safetensors.safe_open(path, framework="pt") as file:
        metadata = file.metadata() or {}
        if "davnet_format" not in metadata:
            raise InputError(f"{path}: this safetensors file was not written by davnet")
        check_format(path, version := int(metadata["davnet_format"]), FORMAT_VERSION)
        fields = json.loads(metadata["config"])
        config = kind.model_validate(_from_format_1(fields) if version == 1 else fields)
        weights = safetensors.torch.load_file(path)
    check_finite(path, weights)
    if "sha256" in metadata and metadata["sha256"] != _digest(weights):
        raise InputError(
            f"{path}: its weights are damaged, or were changed by another program; restore it from a copy. If you "
            "changed them yourself, remove 'sha256' from its metadata."
        )
    return config, weights


def _digest(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    inputs = config["preprocessing"]
    # Only auto, which takes intensity unasked, made models with these inputs.
    if inputs["intensity"] and not (inputs["height"] or inputs["x_range"]):
        inputs["missing_intensity"] = _USUAL_INTENSITY
    return with_format_1_grid(config)


def with_format_1_grid(config: dict[str, Any]) -> dict[str, Any]:
    """A stored detector's fields. A sparse U-Net, or a user's subclass of it, learned on a grid at z = 0 back then."""
    if config["backbone"].keys() >= {"voxel_size", "widths", "blocks", "seed_level", "seeds", "sampler", "pooling"}:
        config["backbone"]["from_floor"] = False
    return config


def check_finite(path: Path, weights: Mapping[str, Tensor]) -> None:
    """-inf is allowed, since masks hold it."""
    if broken := [name for name, each in weights.items() if each.is_floating_point() and not (each < math.inf).all()]:
        raise InputError(
            f"{path}: {len(broken)} of its tensors are not finite, starting with {broken[0]}; "
            "the weights are damaged, or their training diverged"
        )


class SizeLimit(TorchFunctionMode):
    """While a model is built from a file's config, refuses layers far larger than the file's ``weights``."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.room = 10 * sum(tensor.numel() for tensor in weights.values()) + 10**7

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.empty:  # It takes no memory until a layer fills it.
            self.room -= result.numel()
            if self.room < 0:
                raise ValueError("its layers are far larger than the weights that the file holds")
        return result


def check_format(path: Path, found: int, supported: int) -> None:
    """Refuse a file that a later release wrote."""
    if found > supported:
        raise InputError(f"{path}: format {found} is newer than this davnet reads ({supported}); upgrade davnet")
