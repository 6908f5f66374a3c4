"""Looking over a data set before anything is trained on it."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from davnet.checks.findings import Findings, examine
from davnet.checks.labels import label_faults, label_slips
from davnet.data import DataSource, as_scenes, folder
from davnet.data.datasets import dataset_splits, is_folder
from davnet.scan_format import STANDARD, ScanFormat
from davnet.scene import Scene

__all__ = ["Findings", "check", "examine", "label_faults", "overlap"]


def check(data: DataSource, scan_format: ScanFormat = STANDARD) -> Findings:
    """Read every scan of a list of scenes, or of a folder's train and val splits, and compare it with its labels."""
    root = Path(data) if is_folder(data) else None
    splits = dataset_splits(root) if root else []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wanted = [split for split in ("train", "val") if split in splits] or splits
        parts = {split: as_scenes(data, split, scan_format) for split in wanted or ["all"]}
        findings = examine([scene for scenes in parts.values() for scene in scenes], scan_format)
    findings.splits.update({split: len(scenes) for split, scenes in parts.items()})
    findings.notes.extend(str(each.message) for each in caught)
    train = [scene for split, scenes in parts.items() if split != "val" for scene in scenes]
    for slip in label_slips(train, parts.get("val", [])):
        (findings.faults if slip.is_fault else findings.notes).append(slip.message)
    if root and splits and (unlabelled := folder.unlabelled(root)):
        findings.notes.append(unlabelled)
    if message := overlap(parts.get("train", []), parts.get("val", [])):
        findings.notes.append(message)
    return findings


def overlap(train: Sequence[Scene], val: Sequence[Scene]) -> str | None:
    """A message if they share scans. Ids alone do not tell, since splits in folders of their own may reuse them."""
    labels = {scene.id: scene.boxes.tobytes() for scene in train}
    shared = [scene.id for scene in val if scene.names and labels.get(scene.id) == scene.boxes.tobytes()]
    return (
        f"{len(shared)} scans, such as {shared[0]}, are in both train and val, which flatters scores"
        if shared
        else None
    )
