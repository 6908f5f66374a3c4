"""Running a detector over a data set, and scoring it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import torch

from davnet.data import DataSource, as_scenes, read_points
from davnet.data.datasets import is_undivided
from davnet.data.formatted import format_of_scene, laid_over
from davnet.data.loading.prefetch import load_each
from davnet.data.splits.split_record import on_side
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.errors import InputError
from davnet.inference.pipeline import detect
from davnet.inference.plausibility import check_size
from davnet.inference.preparing import Prepared, prepare
from davnet.metrics.base import Metric, Scores
from davnet.metrics.scoring import check_metric, score
from davnet.structures.detections import Detections
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scene

if TYPE_CHECKING:
    from davnet.models import Detector

ANY_SCENES = "scenes trained on or not"


def evaluate(
    detector: "Detector",
    data: DataSource,
    split: str = "val",
    *,
    metric: Metric | None = None,
    scan_format: ScanFormat | None = None,
    batch_size: int = 1,
    workers: int = 0,
    seed: int = 0,
) -> Scores:
    """Score ``detector`` on scenes or on a folder's ``split``, under its benchmark's protocol if it has one.

    ``metric`` is by default KITTI's for data in its layout, and otherwise AP at IoU 0.25 and 0.5. ``scan_format`` is as
    in `scenes_for`. ``seed`` fixes which points are drawn; ``batch_size`` and ``workers`` do not change the scores.
    """
    check_metric(metric)
    with _torch_defaults(detector.device):
        scenes = scenes_for(detector, data, split, scan_format)
        detections = detect_scenes(detector, scenes, batch_size=batch_size, workers=workers, seed=seed)
        return score(scenes, detections, metric)


def scenes_for(
    detector: "Detector", data: DataSource, split: str, scan_format: ScanFormat | None = None
) -> list[Scene]:
    """The scenes that `evaluate` scores.

    What ``scan_format`` leaves unset is as in the detector's training files, but ``ScanFormat()`` is metres, z up.
    In an undivided folder, ``split`` is ``"train"`` or ``"val"`` as the detector's training had them, or ``"all"``.
    """
    return select_scenes(detector, data, split, scan_format)[0]


def select_scenes(
    detector: "Detector", data: DataSource, split: str, scan_format: ScanFormat | None = None
) -> tuple[list[Scene], str | None]:
    """As `scenes_for`, with a few words on which scenes of an undivided folder they are."""
    check_split(data, split)
    config = detector.config
    task = config.task if scan_format is None else None
    plain = scan_format == STANDARD and not scan_format.model_fields_set
    scenes = as_scenes(data, split, STANDARD if plain else laid_over(scan_format, config.scan_format), task=task)
    if not is_undivided(data):
        return scenes, None
    if split.lower() == "all" or not config.split or not any(sides := config.split.sides(scenes)):
        return scenes, ANY_SCENES

    trained, aside = on_side(scenes, sides, "train"), on_side(scenes, sides, "val")
    if split.lower() == "train":
        chosen, which = trained, "the scenes that this model was trained on"
    elif aside and config.split.set_aside:
        chosen, which = aside, "the scenes that training set aside"
    else:
        chosen = [scene for scene, side in zip(scenes, sides, strict=True) if side != "train"]
        which = "the scenes that this model was not trained on"
    if chosen:
        return chosen, which
    if split.lower() == "val" and not (config.split.set_aside and config.split.val):
        warnings.warn(f"{data}: this model was trained on all these scenes, which flatters scores", stacklevel=3)
        return scenes, "the scenes that this model was trained on"
    raise InputError(
        f"{data}: the scenes that this model's training put in {split} are no longer there; the split 'all' scores "
        "every scene, trained on or not"
    )


def check_split(data: DataSource, split: str) -> None:
    """Raise if ``data`` is an undivided folder, and ``split`` is not one that such a folder offers."""
    if split.lower() not in ("train", "val", "all") and is_undivided(data):
        raise InputError(
            f"{data}: there is no split {split!r}, since the folder is not divided. The default, 'val', takes the "
            "scenes that training set aside, or all of a folder that is new to the model; there are also 'train' and "
            "'all'."
        )


def detect_scenes(
    detector: "Detector", scenes: Sequence[Scene], *, batch_size: int = 1, workers: int = 0, seed: int = 0
) -> list[Detections]:
    """The detections that `evaluate` scores. ``workers`` processes read the scans."""
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, got {batch_size}")
    protocol = detector.config.protocol
    read = partial(_read_batch, scenes, detector.preprocessing, batch_size, seed, protocol is None)
    batches = load_each(read, range(0, len(scenes), batch_size), workers)
    with closing(batches), _torch_defaults(detector.device):
        results = (detect(detector, batch, protocol) for batch in batches)
        return [result.found for batch in results for result in batch]


@contextmanager
def _torch_defaults(device: torch.device) -> Iterator[None]:
    """So that scores do not depend on the caller's autocast or default device."""
    # Setting a device slows every call into torch.
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with torch.autocast(device.type, enabled=False), on_cpu:
        yield


def _read_batch(
    scenes: Sequence[Scene], preprocessing: Preprocessing, size: int, seed: int, tile: bool, start: int
) -> list[Prepared]:
    batch = []
    for scene in scenes[start : start + size]:
        cloud = read_points(scene.scan, features=preprocessing.features)
        check_size(cloud, preprocessing, format_of_scene(scene).unit)
        prepared = prepare(cloud, preprocessing, seed, tile)
        batch.append(replace(prepared, samples=list(prepared.samples)))
    return batch
