"""Training batches. Each is a pure function of the seed and its step, which is what makes resuming exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from davnet.data.geometry import inside
from davnet.data.loading.workers import process_count
from davnet.data.scans import read_points
from davnet.data.transforms.augmentation import Augmentation, Transform
from davnet.data.transforms.cropping import random_square
from davnet.data.transforms.pasting import ObjectBank
from davnet.data.transforms.preprocessing import Preprocessing, Sample
from davnet.data.transforms.storeys import without_strays
from davnet.errors import InputError
from davnet.structures import Targets
from davnet.structures.names import class_key
from davnet.structures.scene import PointCloud, Scene
from davnet.structures.task import Task

CACHED_POINTS = 30_000_000
"""Scans stay in memory until they hold this many points in all: about a gigabyte."""

_WITHOUT_INTENSITY = 0.25
"""The share of scenes that lose their intensity, for a model that must also do without it."""

_ORDER, _POINTS, _TRANSFORMS = range(3)  # Separate random streams.


@dataclass(frozen=True)
class Batch:
    points: Tensor
    """(B, N, 3 + C)"""
    targets: Targets
    transform: Transform
    """Drawn but not yet applied, so that the training device can do that work."""

    def tensors(self) -> dict[str, Tensor]:
        """By the names of their fields."""
        fields = {"points": self.points} | vars(self.targets) | vars(self.transform)
        return {name: each for name, each in fields.items() if each is not None}

    def to(self, device: torch.device) -> "Batch":
        return self._each(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        """In page-locked memory, so that copying to a GPU need not wait."""
        return self._each(Tensor.pin_memory)

    def _each(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        def changed(tensors: object) -> list[Any]:
            return [each if each is None else change(each) for each in vars(tensors).values()]

        return Batch(change(self.points), Targets(*changed(self.targets)), Transform(*changed(self.transform)))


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
        pasting = augmentation.pasting
        most = max(len(scene.names) for scene in scenes) + (sum(pasting.fill_to.values()) if pasting else 0)
        self._least_boxes = max(1, static * most)
        self._labels = {class_key(name): label for label, name in enumerate(task.names)}
        self._clouds: dict[int, PointCloud] = {}
        self._cached_points = 0
        self._bank = ObjectBank(pasting, scenes, self._cloud) if pasting else None

    def scenes_at(self, step: int) -> list[int]:
        visits = [divmod(step * self.batch_size + i, len(self.scenes)) for i in range(self.batch_size)]
        orders = {
            epoch: np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(self.scenes))
            for epoch in {epoch for epoch, _ in visits}
        }
        return [int(orders[epoch][place]) for epoch, place in visits]

    def __getitem__(self, step: int) -> Batch:
        indices = self.scenes_at(step)[self._own]
        rngs = [np.random.default_rng([self.seed, _POINTS, step, slot]) for slot in range(self.batch_size)[self._own]]
        scenes, clouds = zip(*map(self._augmented, indices, rngs), strict=True)
        samples = [self.preprocessing.sample(cloud, rng) for cloud, rng in zip(clouds, rngs, strict=True)]
        boxes, labels = self._padded_boxes(scenes, samples)
        transform = self.augmentation.draw(self.batch_size, np.random.default_rng([self.seed, _TRANSFORMS, step]))
        return Batch(
            points=torch.stack([sample.points for sample in samples]),
            targets=Targets(boxes, labels, _instances(clouds, samples)),
            transform=Transform(*(each[self._own].contiguous() for each in vars(transform).values())),
        )

    def _augmented(self, index: int, rng: np.random.Generator) -> tuple[Scene, PointCloud]:
        scene, cloud = self.scenes[index], self._cloud(index)
        if self.augmentation.crop:
            scene, cloud = random_square(scene, cloud, self.augmentation.crop, rng)
        if self.preprocessing.storeys:
            scene, cloud = _random_storey(scene, self.preprocessing.parts(cloud), rng)
        if self._bank:
            scene, cloud = self._bank.paste(scene, cloud, rng)
        if self.preprocessing.missing_intensity is not None and rng.random() < _WITHOUT_INTENSITY:
            cloud = replace(cloud, intensity=None)
        return scene, cloud

    def _cloud(self, index: int) -> PointCloud:
        if index in self._clouds:
            return self._clouds[index]
        cloud = without_strays(read_points(self.scenes[index].scan), self.preprocessing.scale)
        if self._cached_points + len(cloud) <= CACHED_POINTS // process_count():
            self._clouds[index] = cloud
            self._cached_points += len(cloud)
        return cloud

    def _padded_boxes(self, scenes: Sequence[Scene], samples: list[Sample]) -> tuple[Tensor, Tensor]:
        most = max(self._least_boxes, *(len(scene.names) for scene in scenes))
        boxes, labels = np.zeros((len(scenes), most, 7), np.float32), np.full((len(scenes), most), -1)
        for i, (scene, sample) in enumerate(zip(scenes, samples, strict=True)):
            if not sample.empty:
                boxes[i, : len(scene.names)] = scene.boxes - np.pad(sample.origin, (0, 4))
                labels[i, : len(scene.names)] = [self._labels.get(class_key(name), -1) for name in scene.names]
        boxes[labels < 0] = 0
        return torch.from_numpy(boxes), torch.from_numpy(labels)


def _random_storey(scene: Scene, storeys: list[PointCloud], rng: np.random.Generator) -> tuple[Scene, PointCloud]:
    """One of them, in proportion to its points, with the boxes that have most of their points in it."""
    if len(storeys) == 1:
        return scene, storeys[0]
    sizes = np.array([len(storey) for storey in storeys])
    chosen = int(rng.choice(len(storeys), p=sizes / sizes.sum()))
    held = np.array([inside(storey.xyz, scene.boxes).sum(axis=0) for storey in storeys])
    own = np.flatnonzero((held.argmax(axis=0) == chosen) & (held[chosen] > 0))
    return Scene(storeys[chosen], scene.boxes[own], [scene.names[i] for i in own], scene.id), storeys[chosen]


def _instances(clouds: Sequence[PointCloud], samples: list[Sample]) -> Tensor | None:
    rows = []
    for cloud, sample in zip(clouds, samples, strict=True):
        if cloud.instances is None or sample.empty:
            return None
        drawn = cloud.instances[sample.indices]
        rows.append(np.where(drawn < 0, -1, np.unique(drawn, return_inverse=True)[1]))
    return torch.from_numpy(np.stack(rows))
