"""A data set's detections as a folder, with one file for each scene."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from davnet.data import read_detections, write_detections
from davnet.data.labels import SUFFIXES
from davnet.data.layouts.kitti import KittiObjects, KittiScene
from davnet.data.layouts.kitti.objects import is_result_file, is_row
from davnet.data.layouts.listing import files_by_id
from davnet.data.scans import FormattedScan
from davnet.errors import InputError
from davnet.files import as_path, read_json, read_lines, write_json
from davnet.metrics import Metric, Scores, kitti_scores, score
from davnet.metrics.kitti import KittiMetric, kitti_frames
from davnet.structures.detections import Detections
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scene

_SCENES = ".scenes"


def save_results(
    folder: Path, scenes: Sequence[Scene], detections: Sequence[Detections], scan_format: ScanFormat = STANDARD
) -> None:
    """As ``ID.txt``: in KITTI's format for its frames, and our rows otherwise. Boxes that lean need ``ID.json``.

    No file is ever replaced.
    """
    folder = as_path(folder)
    if shared := [name for name, count in Counter(scene.id for scene in scenes).items() if count > 1]:
        raise InputError(f"several scenes have the id {shared[0]!r}, so their results would replace each other")
    for scene in scenes:
        if taken := [path for end in SUFFIXES if (path := folder / f"{scene.id}{end}").exists()]:
            raise InputError(f"{taken[0]} exists, and would be replaced; save the results in a new folder")
    for scene, found in zip(scenes, detections, strict=True):
        if isinstance(scene, KittiScene):
            scene.camera.results(found).write(folder / f"{scene.id}.txt")
        else:
            suffix = ".txt" if found.tilt is None else ".json"
            write_detections(folder / f"{scene.id}{suffix}", _format_of(scene, scan_format).their_detections(found))


def list_scenes(folder: Path, scenes: Sequence[Scene]) -> None:
    """Record which scenes the results in ``folder`` cover, for a data set that has no splits."""
    write_json(folder / _SCENES, [scene.id for scene in scenes])


def saved_scenes(folder: Path, scenes: Sequence[Scene]) -> list[Scene]:
    """Those of ``scenes`` that `list_scenes` was given, or else all."""
    saved = set(read_json(folder / _SCENES)) if (folder / _SCENES).exists() else set()
    return [scene for scene in scenes if scene.id in saved] or list(scenes)


def score_results(
    folder: Path, scenes: Sequence[Scene], scan_format: ScanFormat = STANDARD, metric: Metric | None = None
) -> Scores:
    """Score a folder of saved detections. No scan is read. KITTI's frames may have files of either format."""
    folder = as_path(folder)
    files = files_by_id(folder, SUFFIXES)
    if missing := [scene.id for scene in scenes if scene.id not in files]:
        raise InputError(
            f"{folder / missing[0]}.txt: no such file ({len(missing)} of {len(scenes)} are missing); "
            "a scan without detections needs an empty one"
        )
    if metric in (None, KittiMetric()) and (frames := kitti_frames(scenes)):  # Keeps the files' own image boxes.
        return kitti_scores([each.objects for each in frames], [_as_results(files[each.id], each) for each in frames])
    return score(scenes, [read_results(files[scene.id], scene, scan_format) for scene in scenes], metric)


def _as_results(path: Path, frame: KittiScene) -> KittiObjects:
    if is_result_file(path):
        return KittiObjects.from_file(path, scored=True)
    return frame.camera.results(read_detections(path))


def read_results(path: Path, scene: Scene, scan_format: ScanFormat) -> Detections:
    """One file of `save_results`, in metres with z up."""
    if isinstance(scene, KittiScene) and is_result_file(path):
        return scene.camera.detections(KittiObjects.from_file(path, scored=True))
    if any(is_row(line) for _, line in read_lines(path)[-1:]):
        raise InputError(f"{path}: KITTI's rows need their frame's camera, so give the data set's folder, not a scan")
    return _format_of(scene, scan_format).our_detections(read_detections(path))


def _format_of(scene: Scene, usual: ScanFormat) -> ScanFormat:
    """Results are in the unit of their scan, which its header may have given."""
    return scene.scan.scan_format if isinstance(scene.scan, FormattedScan) else usual
