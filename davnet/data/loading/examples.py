"""One training example: a scene that is read, transformed and reduced to the network's points."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from davnet.data.geometry import inside
from davnet.data.loading.workers import process_count
from davnet.data.scans import read_points
from davnet.data.transforms.augmentation import Augmentation
from davnet.data.transforms.cropping import RandomCrop
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.data.transforms.storeys import without_strays
from davnet.errors import InputError
from davnet.structures import Targets
from davnet.structures.names import class_key, class_name
from davnet.structures.scene import LoadedScene, PointCloud, Scene, checked_boxes
from davnet.structures.task import Task

CACHED_POINTS = 30_000_000
"""Scans stay in memory until they hold this many points in all: about a gigabyte."""

_WITHOUT_INTENSITY = 0.25
"""The share of scenes that lose their intensity, for a model that must also do without it."""


class Example(NamedTuple):
    """One scene as the network and its loss take it, in metres from an origin near the scene."""

    points: Tensor
    """(N, 3 + C), float32."""
    boxes: Tensor
    """(K, 7), float32."""
    labels: Tensor
    """(K,), int64: each box's index among the task's classes, or -1 for a box that is no target."""
    instances: Tensor | None = None
    """(N,), int64: each point's object or -1, if the scan labels its points."""


def collate(examples: Sequence[Example], min_boxes: int = 1) -> tuple[Tensor, Targets]:
    """Points (B, N, 3 + C) and their `Targets`, padded to the most boxes of any example, and at least ``min_boxes``."""
    count = max(min_boxes, *(len(each.labels) for each in examples))
    boxes = examples[0].boxes.new_zeros(len(examples), count, 7)
    labels = examples[0].labels.new_full((len(examples), count), -1)
    for i, each in enumerate(examples):
        boxes[i, : len(each.labels)], labels[i, : len(each.labels)] = each.boxes, each.labels
    known = [each.instances for each in examples if each.instances is not None]
    instances = torch.stack(known) if len(known) == len(examples) else None
    return torch.stack([each.points for each in examples]), Targets(boxes, labels, instances)


class ExampleLoader:
    """Makes examples, with all of ``augmentation`` but its `BatchTransform`, which the training device applies."""

    def __init__(
        self, scenes: Sequence[Scene], task: Task, preprocessing: Preprocessing, augmentation: Augmentation
    ) -> None:
        self.scenes = scenes
        self.preprocessing = preprocessing
        self._labels = {class_key(name): label for label, name in enumerate(task.names)}
        self._clouds: dict[int, PointCloud] = {}
        self._cached_points = 0
        self._crop = RandomCrop(width=augmentation.crop) if augmentation.crop else None
        self._paste = augmentation.pasting.build(scenes, self._load) if augmentation.pasting else None
        self._transforms = [(each.type_name(), each.build(scenes, self._load)) for each in augmentation.transforms]

    def __call__(self, index: int, rng: np.random.Generator) -> Example:
        """The example of scene ``index``. It depends on nothing else but ``rng``."""
        scene = self._transformed(self._load(index, rng), rng)
        sample = self.preprocessing.sample(scene.cloud, rng)
        boxes = (scene.boxes - np.pad(sample.origin, (0, 4))).astype(np.float32)
        labels = np.array([self._labels.get(class_key(name), -1) for name in scene.names], np.int64)
        if sample.empty:
            labels[:] = -1
        boxes[labels < 0] = 0
        instances = None
        if scene.cloud.instances is not None and not sample.empty:
            drawn = scene.cloud.instances[sample.indices]
            instances = torch.from_numpy(np.where(drawn < 0, -1, np.unique(drawn, return_inverse=True)[1]))
        return Example(sample.points, torch.from_numpy(boxes), torch.from_numpy(labels), instances)

    def _load(self, index: int, rng: np.random.Generator | None = None) -> LoadedScene:
        scene = self.scenes[index].fetch(rng)
        if (cloud := self._clouds.get(index)) is None:
            cloud = read_points(scene.scan, features=self.preprocessing.features)
            cloud = without_strays(cloud, self.preprocessing.scale)
            is_constant = scene is self.scenes[index]
            if is_constant and self._cached_points + len(cloud) <= CACHED_POINTS // _loader_processes():
                self._clouds[index] = cloud
                self._cached_points += len(cloud)
        return LoadedScene(cloud, scene.boxes, scene.names, scene.id)

    def _transformed(self, scene: LoadedScene, rng: np.random.Generator) -> LoadedScene:
        if self._crop:
            scene = self._crop(scene, rng)
        if self.preprocessing.storeys:
            scene = _random_storey(scene, self.preprocessing.parts(scene.cloud), rng)
        if self._paste:
            scene = self._paste(scene, rng)
        if self._transforms:
            scene = copy.deepcopy(scene)  # A change in place must reach neither the cache nor the user's arrays.
        for name, transform in self._transforms:
            scene = _checked(transform(scene, rng), f"scene {scene.id}, after the transform {name}")
        if self.preprocessing.missing_intensity is not None and rng.random() < _WITHOUT_INTENSITY:
            scene = replace(scene, cloud=replace(scene.cloud, intensity=None))
        return scene


def _loader_processes() -> int:
    torch_worker = get_worker_info()
    return torch_worker.num_workers if torch_worker else process_count()


def _random_storey(scene: LoadedScene, storeys: list[PointCloud], rng: np.random.Generator) -> LoadedScene:
    """One storey, drawn in proportion to its points, with the boxes that have most of their points in it."""
    if len(storeys) == 1:
        return replace(scene, cloud=storeys[0])
    sizes = np.array([len(storey) for storey in storeys])
    chosen = int(rng.choice(len(storeys), p=sizes / sizes.sum()))
    held = np.array([inside(storey.xyz, scene.boxes).sum(axis=0) for storey in storeys])
    return replace(scene, cloud=storeys[chosen]).with_boxes((held.argmax(axis=0) == chosen) & (held[chosen] > 0))


def _checked(scene: object, place: str) -> LoadedScene:
    """A transform's result, refused here rather than as a loss that is not finite many steps later."""
    if not isinstance(scene, LoadedScene):
        raise InputError(f"{place}: expected it to return a LoadedScene, got {type(scene).__name__}")
    cloud, boxes = scene.cloud, checked_boxes(scene.boxes, lambda row: f"{place}, box {row}")
    if len(boxes) != len(scene.names):
        raise InputError(f"{place}: there are {len(boxes)} boxes but {len(scene.names)} names; use with_boxes")
    if cloud.xyz.shape != (len(cloud), 3) or not np.isfinite(cloud.xyz).all():
        raise InputError(f"{place}: xyz must be finite and of shape (N, 3), got shape {cloud.xyz.shape}")
    for name in ("colour", "intensity", "instances"):
        if (values := getattr(cloud, name)) is not None and len(values) != len(cloud):
            raise InputError(f"{place}: there are {len(cloud)} points but {len(values)} of {name}; use with_points")
    return replace(scene, boxes=boxes, names=tuple(class_name(name, place) for name in scene.names))
