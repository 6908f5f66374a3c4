"""The state that a run resumes from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from davnet.files import atomic_write, reading
from davnet.model_file import check_format
from davnet.recipes import Recipe
from davnet.scene import Scene

FORMAT_VERSION = 1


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

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            torch.save(vars(self) | {"format": FORMAT_VERSION, "recipe": self.recipe.model_dump_json()}, file)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, "a davnet checkpoint"):
            fields = torch.load(path, map_location="cpu", weights_only=True)
            check_format(path, fields.pop("format"), FORMAT_VERSION)
            return cls(**fields | {"recipe": Recipe.model_validate_json(fields["recipe"])})


def fingerprint(scenes: Sequence[Scene]) -> str:
    """Changes with the scenes' ids, order or labels, but not with where their files are."""
    digest = hashlib.sha256()
    for scene in scenes:
        digest.update(repr((scene.id, scene.names)).encode() + scene.boxes.tobytes())
    return f"{len(scenes)} scenes with labels {digest.hexdigest()[:12]}"
