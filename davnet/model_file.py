"""The model file: safetensors, with the config as JSON and a format version in its metadata."""

from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from davnet.config import Config
from davnet.errors import InputError
from davnet.files import atomic_write, reading

FORMAT_VERSION = 1


def write_model_file(path: Path, config: Config, weights: Mapping[str, Tensor]) -> None:
    # Cloned, since safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}
    metadata = {"davnet_format": str(FORMAT_VERSION), "config": config.model_dump_json()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def read_model_file[StoredConfig: Config](
    path: Path, kind: type[StoredConfig]
) -> tuple[StoredConfig, dict[str, Tensor]]:
    with reading(path, "a davnet model"), safetensors.safe_open(path, framework="pt") as file:
        metadata = file.metadata() or {}
        if "davnet_format" not in metadata:
            raise InputError(f"{path}: this safetensors file was not written by davnet")
        check_format(path, int(metadata["davnet_format"]), FORMAT_VERSION)
        return kind.model_validate_json(metadata["config"]), safetensors.torch.load_file(path)


def check_format(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise InputError(f"{path}: format {found} is newer than this davnet reads ({supported}); upgrade davnet")
