"""Training batches. Each is a pure function of the seed and its step, which is what makes resuming exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from davnet.data.loading.examples import ExampleLoader, collate
from davnet.data.transforms.augmentation import Augmentation, BatchTransform
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.errors import InputError
from davnet.structures import Targets
from davnet.structures.scene import Scene
from davnet.structures.task import Task

_ORDER, _POINTS, _TRANSFORMS = range(3)  # Separate random streams.


@dataclass(frozen=True)
class Batch:
    """The B examples of one training step."""

    points: Tensor
    """(B, N, 3 + C)"""
    targets: Targets
    transform: BatchTransform
    """Drawn but not yet applied, so that the training device can do that work."""

    def tensors(self) -> dict[str, Tensor]:
        """Its tensors, by the names of their fields here, in `Targets` and in `BatchTransform`."""
        fields = {"points": self.points} | vars(self.targets) | vars(self.transform)
        return {name: each for name, each in fields.items() if each is not None}

    def to(self, device: torch.device) -> "Batch":
        """A copy on ``device``. It does not wait for the transfer."""
        return self._each(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        """A copy in page-locked memory, so that copying to a GPU need not wait."""
        return self._each(Tensor.pin_memory)

    def _each(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        def changed(tensors: object) -> list[Any]:
            return [each if each is None else change(each) for each in vars(tensors).values()]

        return Batch(change(self.points), Targets(*changed(self.targets)), BatchTransform(*changed(self.transform)))


class Batches:
    """``batches[step]``, for any step. Each epoch visits every scene once, in an order of its own.

    ``share`` is a rank and the number of ranks, which between them get the batch that one alone would. ``static``
    pads the boxes of every batch to the same length.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        task: Task,
        preprocessing: Preprocessing,
        augmentation: Augmentation,
        batch_size: int,
        seed: int,
        share: tuple[int, int] = (0, 1),
        static: bool = False,
    ) -> None:
        rank, ranks = share
        if batch_size % ranks:
            raise InputError(f"{ranks} devices cannot share a batch of {batch_size}; set a batch size that divides")
        self.scenes = scenes
        self.preprocessing = preprocessing
        self.augmentation = augmentation
        self.batch_size = batch_size
        self.seed = seed
        self._own = slice(rank, None, ranks)
        most = max(len(scene.names) for scene in scenes) + augmentation.max_added_boxes()
        self._min_boxes = max(1, most) if static else 1
        self._load = ExampleLoader(scenes, task, preprocessing, augmentation)

    def scenes_at(self, step: int) -> list[int]:
        """The indices of the scenes in that step's whole batch, over all ranks."""
        visits = [divmod(step * self.batch_size + i, len(self.scenes)) for i in range(self.batch_size)]
        orders = {
            epoch: np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(self.scenes))
            for epoch in {epoch for epoch, _ in visits}
        }
        return [int(orders[epoch][place]) for epoch, place in visits]

    def __getitem__(self, step: int) -> Batch:
        indices = self.scenes_at(step)[self._own]
        rngs = [np.random.default_rng([self.seed, _POINTS, step, slot]) for slot in range(self.batch_size)[self._own]]
        points, targets = collate(list(map(self._load, indices, rngs)), self._min_boxes)
        transform = self.augmentation.draw(self.batch_size, np.random.default_rng([self.seed, _TRANSFORMS, step]))
        own: list[Any] = [None if each is None else each[self._own].contiguous() for each in vars(transform).values()]
        return Batch(points, targets, BatchTransform(*own))
