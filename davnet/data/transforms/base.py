"""The open family of transforms, which change a training scene in the loader."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from davnet.config import ComponentConfig
from davnet.structures.scene import LoadedScene, Scene

type TransformFunction = Callable[[LoadedScene, np.random.Generator], LoadedScene]
"""Changes one scene. It takes its random numbers from the generator and keeps no state, so that resuming is exact."""


class TransformConfig(ComponentConfig):
    """Builds a transform from the training set. One that needs only its own settings subclasses `Transform`."""

    @abstractmethod
    def build(self, scenes: Sequence[Scene], load: Callable[[int], LoadedScene]) -> TransformFunction:
        """Called once a run. ``scenes`` hold the labels; ``load(i)`` reads one, whose arrays must not be changed."""

    def max_added_boxes(self) -> int:
        """How many boxes it may add to a scene. Batches on a GPU are padded for them, so that shapes stay fixed."""
        return 0

    def max_width(self) -> float | None:
        """The width in metres that it crops scenes to, if it does. Prediction then cuts scans into such tiles."""
        return None


class Transform(TransformConfig):
    """A transform whose fields are its settings. Subclass it, and put it in `Augmentation.transforms`."""

    @abstractmethod
    def __call__(self, scene: LoadedScene, rng: np.random.Generator) -> LoadedScene:
        """The changed scene. Its arrays are copies, which may be changed in place. Draw only from ``rng``."""

    def build(self, scenes: Sequence[Scene], load: Callable[[int], LoadedScene]) -> TransformFunction:
        """The transform itself."""
        return self
