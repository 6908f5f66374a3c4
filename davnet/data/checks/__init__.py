"""Checking a data set before anything is trained on it."""

import warnings
from collections.abc import Sequence

from davnet.data import DataSource, as_scenes
from davnet.data.checks.findings import Findings, examine
from davnet.data.checks.labels import label_faults, label_problems
from davnet.data.datasets import dataset_splits, is_folder, layout_of, read_splits
from davnet.data.layouts.listing import some_of
from davnet.data.splits.sketches import Sketch, sketch_each
from davnet.files import as_path
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scene

__all__ = ["Findings", "check", "examine", "label_faults", "overlap"]


def check(data: DataSource, scan_format: ScanFormat = STANDARD) -> Findings:
    """Read every scan of a list of scenes, or of a folder's train and val splits, and compare it with its labels."""
    root = as_path(data) if is_folder(data) else None
    splits = dataset_splits(root) if root else []
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.filterwarnings("ignore", r".*: dropped \d")  # One note counts them for all scans.
        if root and splits:
            wanted = [split for split in ("train", "val") if split in splits] or splits
            parts = dict(zip(wanted, read_splits(root, wanted, scan_format), strict=True))
        else:
            parts = {"all": as_scenes(data, "all", scan_format)}
        findings = examine([scene for scenes in parts.values() for scene in scenes], scan_format)
    findings.splits.update({split: len(scenes) for split, scenes in parts.items()})
    val = parts.pop("val", [])
    train = [scene for scenes in parts.values() for scene in scenes]
    for problem in label_problems(train, val):
        (findings.faults if problem.is_fault else findings.notes).append(problem.message)
    layout_notes = layout_of(root).notes(root) if root else []
    notes = [overlap(train, val), *(str(each.message) for each in caught), *layout_notes]
    findings.notes.extend(dict.fromkeys(filter(None, notes)))
    return findings


def overlap(train: Sequence[Scene], val: Sequence[Scene]) -> str | None:
    """A message if they share scans, under whatever names."""
    if not train or not val:
        return None
    digests = [each.digest if isinstance(each, Sketch) else "" for each in sketch_each([*train, *val])]
    trained = set(digests[: len(train)]) - {""}
    shared = [
        scene.id for scene, each in zip(val, digests[len(train) :], strict=True) if scene.names and each in trained
    ]
    if not shared:
        return None
    return f"{len(shared)} scans are in both train and val, which flatters scores: {some_of(shared)}"
