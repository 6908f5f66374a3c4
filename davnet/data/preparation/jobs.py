"""The work on one scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.files import atomic_write
from davnet.scene import Integers

POINTS_KEPT = 50_000


@dataclass(frozen=True)
class Job:
    outputs: Sequence[Path]
    make: Callable[[], Sequence[NDArray[Any]]]
    """Gives an array for each of the outputs."""

    def is_done(self) -> bool:
        return all(path.exists() for path in self.outputs)

    def run(self) -> None:
        for path, array in zip(self.outputs, self.make(), strict=True):
            if not path.exists():
                with atomic_write(path) as file:
                    np.savez(file, pc=array) if path.suffix == ".npz" else np.save(file, array)


def kept_rows(count: int) -> Integers:
    return np.random.default_rng(0).choice(count, min(count, POINTS_KEPT), replace=False)
