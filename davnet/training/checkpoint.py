"""The state that a run resumes from."""

import hashlib
import io
import json
import pickle
import struct
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from davnet.errors import InputError, TrainingDivergedError
from davnet.files import atomic_write, reading
from davnet.models.model_file import SizeLimit, check_finite, check_format, with_format_1_grid
from davnet.recipes import Recipe
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Scene

FORMAT_VERSION = 2

# Torch's file is a zip archive. It ends with a record of 22 bytes, the last two being the length of a comment.
_END_RECORD, _END_RECORD_BYTES = b"PK\5\6", 22
_DIGEST_BYTES = 64


@dataclass(frozen=True)
class Checkpoint:
    """Holds no random state: every random number in training comes from the seed and the step."""

    recipe: Recipe
    data: str
    """The training set's `fingerprint`."""
    step: int
    """How many steps are done."""
    weights: dict[str, Tensor]
    optimisers: dict[str, Any]
    budget: dict[str, Any] | None = None
    """The state of the `Budget`, if the number of steps follows the clock."""
    format_fields: list[str] | None = None
    """Those of the scan format that were set, which decides whether a file's header overrules its unit."""
    callbacks: dict[str, Any] = field(default_factory=dict)
    """Each callback's ``state_dict``."""
    validated_step: int | None = None
    """The step of the latest validation that the callbacks have seen."""
    scores: dict[str, float] = field(default_factory=dict)
    """That validation's headline."""

    def scan_format(self) -> ScanFormat:
        """As the run was given it. Format 1 read no headers, so its unit always holds."""
        stored = self.recipe.model.scan_format
        stated = self.format_fields is None or "unit" in self.format_fields
        return stored.overridden(unit=stored.unit) if stated else stored

    def save(self, path: Path) -> None:
        """Replace ``path`` atomically, unless a tensor is not finite or `load` could not read the result."""
        try:
            check_finite(path, self._tensors())
        except InputError as error:
            raise TrainingDivergedError(
                f"step {self.step} cannot be saved as {error}. The last good checkpoint is kept. Look for stray points "
                "with 'davnet check', or start again with a lower schedule.learning_rate."
            ) from None
        archive = _serialised(vars(self) | {"format": FORMAT_VERSION, "recipe": self.recipe.model_dump_json()})
        with atomic_write(path) as file:
            file.write(_with_digest(archive))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read and verify ``path``, without running any code from it. Tensors are on the CPU."""
        with reading(path, "a davnet checkpoint"):
            if not _is_intact(data := path.read_bytes()):
                raise InputError(
                    f"{path}: cannot be read, since it is damaged or is no checkpoint; restore it from a copy, or "
                    "start a new run in another folder"
                )
            fields = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            check_format(path, version := fields.pop("format"), FORMAT_VERSION)
            recipe = json.loads(fields["recipe"])
            if version == 1:
                recipe["model"] = with_format_1_grid(recipe["model"])
            checkpoint = cls(**fields | {"recipe": Recipe.model_validate(recipe)})
            check_finite(path, checkpoint._tensors())
            with SizeLimit(checkpoint.weights), torch.random.fork_rng(devices=[]):
                checkpoint.recipe.model.build()
        return checkpoint

    def _tensors(self) -> dict[str, Tensor]:
        return self.weights | {
            f"{name}'s {key} for parameter {index}": value
            for name, optimiser in self.optimisers.items()
            for index, state in optimiser["state"].items()
            for key, value in state.items()
            if isinstance(value, Tensor)
        }


def _serialised(fields: dict[str, Any]) -> bytes:
    """In memory, since torch reports a full disk as a fault of its own."""
    archive = io.BytesIO()
    try:
        torch.save(fields, archive)
        archive.seek(0)
        unsafe = ", ".join(sorted(torch.serialization.get_unsafe_globals_in_checkpoint(archive)))
    except (pickle.PickleError, AttributeError, TypeError) as error:
        unsafe = str(error)
    if unsafe:
        raise InputError(
            f"the state_dict of a callback or optimiser holds what a checkpoint cannot load safely ({unsafe}); keep to "
            "tensors, Python's own numbers and strings, and lists and dicts of them"
        )
    return archive.getvalue()


def _with_digest(archive: bytes) -> bytes:
    """With a SHA-256 of all the rest as the archive's comment, where ``torch.load`` passes over it."""
    body = archive[:-2] + struct.pack("<H", _DIGEST_BYTES)
    return body + _digest(body)


def _is_intact(data: bytes) -> bool:
    if not data[-_END_RECORD_BYTES:].startswith(_END_RECORD):
        return data[-_DIGEST_BYTES:] == _digest(data[:-_DIGEST_BYTES])
    # Format 1 has no digest. Its parts have checksums, which torch writes but never reads.
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return archive.testzip() is None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def fingerprint(scenes: Sequence[Scene]) -> str:
    """Changes with the scenes' ids, order or labels, but not with where their files are."""
    digest = hashlib.sha256()
    for scene in scenes:
        digest.update(repr((scene.id, scene.names)).encode() + scene.boxes.tobytes())
    return f"{len(scenes)} scenes with labels {digest.hexdigest()[:12]}"
