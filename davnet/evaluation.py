"""Running a detector over a data set, and scoring it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from davnet.data import DataSource, as_scenes, read_points
from davnet.data.datasets import is_undivided
from davnet.data.loading import load_each
from davnet.data.preprocessing import Preprocessing
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.inference.pipeline import detect
from davnet.inference.plausibility import check_size
from davnet.inference.preparing import Prepared, prepare
from davnet.metrics import Scores, score
from davnet.scan_format import ScanFormat
from davnet.scene import Detections, Scene


def evaluate(
    detector: Detector,
    data: DataSource,
    split: str = "val",
    *,
    scan_format: ScanFormat | None = None,
    batch_size: int = 1,
    workers: int = 0,
    seed: int = 0,
) -> Scores:
    """Score ``detector`` on scenes or on a folder's ``split``, under its benchmark's protocol if it has one."""
    scenes = scenes_for(detector, data, split, scan_format)
    return score(scenes, detect_scenes(detector, scenes, batch_size=batch_size, workers=workers, seed=seed))


def scenes_for(detector: Detector, data: DataSource, split: str, scan_format: ScanFormat | None = None) -> list[Scene]:
    """Files are read as the detector's training read them. If it split this folder, ``split`` means its own."""
    scenes = as_scenes(data, split, scan_format or detector.config.scan_format)
    record = detector.config.split if is_undivided(data) else None
    parts = dict(zip(("train", "val"), record.divide(scenes), strict=True)) if record else {}
    if any(parts.values()) and parts.get(split.lower()) == []:
        raise InputError(f"{data}: the scenes that this model's training put in {split} are no longer there")
    return parts.get(split.lower()) or scenes


def detect_scenes(
    detector: Detector, scenes: Sequence[Scene], *, batch_size: int = 1, workers: int = 0, seed: int = 0
) -> list[Detections]:
    """The detections that `evaluate` scores. ``workers`` processes read the scans."""
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, got {batch_size}")
    protocol = detector.config.protocol
    read = partial(_read_batch, scenes, detector.preprocessing, batch_size, seed, protocol is None)
    batches = load_each(read, range(0, len(scenes), batch_size), workers)
    return [result.found for batch in batches for result in detect(detector, batch, protocol)]


def _read_batch(
    scenes: Sequence[Scene], preprocessing: Preprocessing, size: int, seed: int, tile: bool, start: int
) -> list[Prepared]:
    batch = []
    for scene in scenes[start : start + size]:
        cloud = read_points(scene.scan)
        check_size(cloud, preprocessing)
        prepared = prepare(cloud, preprocessing, seed, tile)
        batch.append(replace(prepared, samples=list(prepared.samples)))
    return batch
