"""A torch data set of training examples, for loops other than `davnet.train`."""

import numpy as np
import torch
from torch.utils.data import Dataset

from davnet.data.datasets import DataSource, as_scenes
from davnet.data.loading.examples import Example, ExampleLoader, collate
from davnet.data.statistics import check_classes
from davnet.data.transforms.augmentation import Augmentation
from davnet.data.transforms.preprocessing import PreprocessingConfig
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.task import Task


class SceneDataset(Dataset[Example]):
    """The scenes of ``data`` as augmented examples. Give a `DataLoader` this, and `collate` as its ``collate_fn``.

    ``task`` and ``preprocessing`` are the detector's. ``split`` and ``scan_format`` are as in `as_scenes`. Each read
    is seeded from torch's global generator, so it differs between epochs and workers, and `torch.manual_seed` fixes it.
    """

    def __init__(
        self,
        data: DataSource,
        task: Task,
        preprocessing: PreprocessingConfig,
        augmentation: Augmentation | None = None,
        *,
        split: str = "train",
        scan_format: ScanFormat = STANDARD,
    ) -> None:
        self.scenes = as_scenes(data, split, scan_format)
        check_classes(task, self.scenes)
        self.task = task
        self.augmentation = augmentation or Augmentation()
        self._load = ExampleLoader(self.scenes, task, preprocessing.build(task), self.augmentation)

    def __len__(self) -> int:
        return len(self.scenes)

    def __getitem__(self, index: int) -> Example:
        """Only the boxes of the task's classes are kept."""
        index = range(len(self))[index]
        # The index is part of the seed, since distributed ranks often seed torch alike.
        rng = np.random.default_rng([int(torch.randint(2**62, (), device="cpu")), index])
        points, targets = collate([self._load(index, rng)])
        transform, inputs = self.augmentation.draw(1, rng), self._load.preprocessing
        points = transform.points(points, inputs.length_columns, inputs.vector_columns)
        targets = transform.targets(targets, self.task.oriented)
        instances = None if targets.instances is None else targets.instances[0]
        return Example(points[0], targets.boxes[targets.real], targets.labels[targets.real], instances)
