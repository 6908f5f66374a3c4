"""Whether a set is labelled only where its camera looks, as KITTI is. Many sets just borrow its layout."""

import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from davnet.data.layouts.kitti.camera import Camera
from davnet.data.layouts.kitti.objects import KittiObjects
from davnet.errors import InputError
from davnet.files import child

_SAMPLED_FRAMES = 50
_MOST_UNSEEN = 0.03
"""The share of boxes that may lie wholly outside the image, as labelling errors."""


def camera_of(scan: Path) -> Camera | None:
    """The camera of a file in ``velodyne/``, if its calibration is there."""
    part = scan.absolute().parents[1]
    if not (calibration := child(part, "calib") / f"{scan.stem}.txt").exists():
        return None
    labels = child(part, "label_2")
    all_round = _remembered(part, labels.stat().st_mtime_ns if labels.is_dir() else 0)
    return replace(Camera.from_file(calibration, child(part, "image_2") / f"{scan.stem}.png"), all_round=all_round)


@lru_cache
def _remembered(part: Path, _labels_changed: int) -> bool:
    return is_labelled_all_round(part)


def is_labelled_all_round(part: Path) -> bool:
    """Whether the folder ``part`` has labels outside the camera's view. ``testing/`` goes by ``training/``."""
    if part.name.lower() == "testing" and not child(part, "label_2").is_dir():
        part = child(part.parent, "training")
    if not part.is_dir():
        return False
    labels, calibrations, images = (child(part, name) for name in ("label_2", "calib", "image_2"))
    files, seen = sorted(labels.glob("[!.]*.[tT][xX][tT]")), []
    for path in files[:: 1 + len(files) // _SAMPLED_FRAMES]:
        try:
            with warnings.catch_warnings(action="ignore"):
                objects = KittiObjects.from_file(path)
            camera = Camera.from_file(calibrations / path.name, images / f"{path.stem}.png")
        except InputError:
            continue  # It is reported when its frame is read.
        seen += camera.sees(objects.camera_boxes[~objects.named("DontCare")]).tolist()
    unseen = seen.count(False)
    return unseen > _MOST_UNSEEN * len(seen) and (unseen > 1 or len(seen) <= 4)
