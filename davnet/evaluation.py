"""Running a detector over a data set, and scoring it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from davnet.data import DataSource, as_scenes
from davnet.data.loading import load_each
from davnet.data.preprocessing import Preprocessing, Sample
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.metrics import Scores, score
from davnet.scene import Detections, Scene


def evaluate(
    detector: Detector,
    data: DataSource,
    split: str = "val",
    *,
    batch_size: int = 1,
    workers: int = 0,
    seed: int = 0,
) -> Scores:
    """Score ``detector`` on scenes or on a folder's ``split``, under its benchmark's protocol if it has one."""
    scenes = as_scenes(data, split)
    return score(scenes, detect_scenes(detector, scenes, batch_size=batch_size, workers=workers, seed=seed))


def detect_scenes(
    detector: Detector, scenes: Sequence[Scene], *, batch_size: int = 1, workers: int = 0, seed: int = 0
) -> list[Detections]:
    """The detections that `evaluate` scores. ``workers`` processes read the scans."""
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, got {batch_size}")
    read = partial(_read_batch, scenes, detector.preprocessing, batch_size, seed)
    batches = load_each(read, range(0, len(scenes), batch_size), workers)
    return [found for batch in batches for found in detector.predict_samples(batch, detector.config.protocol)]


def _read_batch(
    scenes: Sequence[Scene], preprocessing: Preprocessing, size: int, seed: int, start: int
) -> list[Sample]:
    return [preprocessing.sample(scene.scan, np.random.default_rng(seed)) for scene in scenes[start : start + size]]
