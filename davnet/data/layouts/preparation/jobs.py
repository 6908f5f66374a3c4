"""The work on one scene."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.files import atomic_write
from davnet.structures.scene import Integers

POINTS_KEPT = 50_000


@dataclass(frozen=True)
class Job:
    """The files that one scene is prepared into, and how to make them."""

    outputs: Sequence[Path]
    make: Callable[[], Sequence[NDArray[Any]]]
    """Gives an array for each of the outputs. Outputs that get the same array share one file on disk."""

    def is_done(self) -> bool:
        """Whether all its outputs exist. Each is written whole or not at all."""
        return all(path.exists() for path in self.outputs)

    def run(self) -> None:
        """Make the arrays, and write the outputs that are missing."""
        first_paths: dict[int, Path] = {}
        for path, array in zip(self.outputs, self.make(), strict=True):
            if (first := first_paths.setdefault(id(array), path)) != path:
                with suppress(OSError):  # Not every file system has hard links.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.hardlink_to(first)
            if not path.exists():
                with atomic_write(path) as file:
                    np.savez(file, pc=array) if path.suffix == ".npz" else np.save(file, array)


def kept_rows(count: int) -> Integers:
    """The indices of at most `POINTS_KEPT` of ``count`` points: random, but the same each time."""
    return np.random.default_rng(0).choice(count, min(count, POINTS_KEPT), replace=False)
