"""Running a detector over a data set, and scoring it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

from davnet.data import DataSource, as_scenes, read_detections
from davnet.data.folder import ROW_SUFFIXES, files_by_id
from davnet.data.preprocessing import Preprocessing, Sample
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.files import PathLike
from davnet.metrics import IndoorScores, indoor_scores
from davnet.scene import Detections, Scene


def evaluate(
    detector: Detector,
    data: DataSource,
    split: str = "val",
    *,
    batch_size: int = 1,
    workers: int = 0,
    seed: int = 0,
) -> IndoorScores:
    """Score ``detector`` on scenes or on a folder's ``split``, under its benchmark's protocol if it has one."""
    scenes = as_scenes(data, split)
    return indoor_scores(scenes, detect_scenes(detector, scenes, batch_size=batch_size, workers=workers, seed=seed))


def evaluate_saved(predictions: PathLike, data: DataSource, split: str = "val") -> IndoorScores:
    """Score a folder that holds one ``ID.txt`` of detections for each scene. No scan is read."""
    scenes, files = as_scenes(data, split), files_by_id(Path(predictions), ROW_SUFFIXES)
    if missing := [scene.id for scene in scenes if scene.id not in files]:
        raise InputError(
            f"{Path(predictions) / missing[0]}.txt: no such file ({len(missing)} of {len(scenes)} are missing); "
            "a scan without detections needs an empty one"
        )
    return indoor_scores(scenes, [read_detections(files[scene.id]) for scene in scenes])


def detect_scenes(
    detector: Detector, scenes: Sequence[Scene], *, batch_size: int = 1, workers: int = 0, seed: int = 0
) -> list[Detections]:
    """The detections that `evaluate` scores. ``workers`` processes read the scans."""
    samples = _Samples(scenes, detector.preprocessing, seed)
    batches = DataLoader(samples, batch_size, num_workers=workers, collate_fn=list)
    return [found for batch in batches for found in detector.predict_samples(batch, detector.config.protocol)]


class _Samples(Dataset[Sample]):
    def __init__(self, scenes: Sequence[Scene], preprocessing: Preprocessing, seed: int) -> None:
        self.scenes = scenes
        self.preprocessing = preprocessing
        self.seed = seed

    def __len__(self) -> int:
        return len(self.scenes)

    def __getitem__(self, index: int) -> Sample:
        return self.preprocessing.sample(self.scenes[index].scan, np.random.default_rng(self.seed))
