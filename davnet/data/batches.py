"""Training batches. Each is a pure function of the seed and its step, which is what makes resuming exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from davnet.data.augmentation import Augmentation, Transform
from davnet.data.preprocessing import Preprocessing, Sample
from davnet.data.scans import read_points
from davnet.scene import PointCloud, Scene
from davnet.structures import Targets
from davnet.task import Task

CACHED_POINTS = 30_000_000
"""Scans stay in memory until they hold this many points in all: about a gigabyte."""

_ORDER, _DRAWS = range(2)  # Separate random streams.


@dataclass(frozen=True)
class Batch:
    points: Tensor
    """(B, N, 3 + C)"""
    targets: Targets
    transform: Transform
    """Drawn but not yet applied, so that the training device can do that work."""

    def to(self, device: torch.device) -> "Batch":
        def moved(tensors: object) -> list[Any]:
            return [each if each is None else each.to(device, non_blocking=True) for each in vars(tensors).values()]

        points = self.points.to(device, non_blocking=True)
        return Batch(points, Targets(*moved(self.targets)), Transform(*moved(self.transform)))


class Batches:
    """``batches[step]``, for any step. Each epoch visits every scene once, in an order of its own."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        task: Task,
        preprocessing: Preprocessing,
        augmentation: Augmentation,
        batch_size: int,
        seed: int,
    ) -> None:
        self.scenes = scenes
        self.preprocessing = preprocessing
        self.augmentation = augmentation
        self.batch_size = batch_size
        self.seed = seed
        self._labels = {name.casefold(): label for label, name in enumerate(task.names)}
        self._clouds: dict[int, PointCloud] = {}
        self._cached_points = 0

    def scenes_at(self, step: int) -> list[int]:
        visits = [divmod(step * self.batch_size + i, len(self.scenes)) for i in range(self.batch_size)]
        orders = {
            epoch: np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(self.scenes))
            for epoch in {epoch for epoch, _ in visits}
        }
        return [int(orders[epoch][place]) for epoch, place in visits]

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, _DRAWS, step])
        indices = self.scenes_at(step)
        clouds = [self._cloud(index) for index in indices]
        samples = [self.preprocessing.sample(cloud, rng) for cloud in clouds]
        boxes, labels = self._padded_boxes([self.scenes[index] for index in indices], samples)
        return Batch(
            points=torch.stack([sample.points for sample in samples]),
            targets=Targets(boxes, labels, _instances(clouds, samples)),
            transform=self.augmentation.draw(len(indices), rng),
        )

    def _cloud(self, index: int) -> PointCloud:
        if index in self._clouds:
            return self._clouds[index]
        cloud = read_points(self.scenes[index].scan)
        if self._cached_points + len(cloud) <= CACHED_POINTS:
            self._clouds[index] = cloud
            self._cached_points += len(cloud)
        return cloud

    def _padded_boxes(self, scenes: list[Scene], samples: list[Sample]) -> tuple[Tensor, Tensor]:
        most = max(1, *(len(scene.names) for scene in scenes))
        boxes, labels = np.zeros((len(scenes), most, 7), np.float32), np.full((len(scenes), most), -1)
        for i, (scene, sample) in enumerate(zip(scenes, samples, strict=True)):
            if not sample.empty:
                boxes[i, : len(scene.names)] = scene.boxes - np.pad(sample.origin, (0, 4))
                labels[i, : len(scene.names)] = [self._labels.get(name.casefold(), -1) for name in scene.names]
        boxes[labels < 0] = 0
        return torch.from_numpy(boxes), torch.from_numpy(labels)


def _instances(clouds: list[PointCloud], samples: list[Sample]) -> Tensor | None:
    rows = []
    for cloud, sample in zip(clouds, samples, strict=True):
        if cloud.instances is None or sample.empty:
            return None
        drawn = cloud.instances[sample.indices]
        rows.append(np.where(drawn < 0, -1, np.unique(drawn, return_inverse=True)[1]))
    return torch.from_numpy(np.stack(rows))
