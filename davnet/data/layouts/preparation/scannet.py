"""ScanNet V2's meshes and instance labels."""

import csv
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.data.layouts import scannet
from davnet.data.layouts.listing import read_ids
from davnet.data.layouts.preparation.jobs import Job, kept_rows
from davnet.data.scans.ply import read_ply
from davnet.errors import InputError
from davnet.files import read_json, read_lines, reading
from davnet.structures.scan_format import STANDARD
from davnet.structures.scene import Floats, Integers, PointCloud


def holds(raw: Path) -> bool:
    """Whether ``raw`` is ScanNet's release."""
    return any(_scans(raw).glob("scene[0-9]*"))


def jobs(raw: Path, out: Path) -> list[Job]:
    """Also copies the lists of scenes to ``out``."""
    table = _find(raw, "scannetv2-labels.combined.tsv")
    lists = [_find(raw, f"scannetv2_{split}.txt") for split in ("train", "val")]
    with reading(table, "a table with the columns raw_category and nyu40id"):
        rows = csv.DictReader((line for _, line in read_lines(table)), delimiter="\t")
        nyu40_ids = {row["raw_category"]: int(row["nyu40id"]) for row in rows}
    out.mkdir(parents=True, exist_ok=True)
    for path in lists:
        if not (out / path.name).exists():
            shutil.copyfile(path, out / path.name)
    return [
        Job(
            [out / scannet.ARRAYS / f"{scene}_{kind}.npy" for kind in ("vert", "sem_label", "ins_label", "bbox")],
            partial(_arrays, _scans(raw) / scene / scene, nyu40_ids),
        )
        for path in lists
        for scene in read_ids(path)
    ]


def _scans(raw: Path) -> Path:
    return raw / "scans" if (raw / "scans").is_dir() else raw


def _find(raw: Path, name: str) -> Path:
    for folder in (raw, raw / "meta_data", _scans(raw).resolve().parent):
        if (folder / name).exists():
            return folder / name
    raise InputError(f"{raw / name}: no such file, nor in meta_data/; ScanNet offers it apart from the scans")


def _arrays(stem: Path, nyu40_ids: dict[str, int]) -> list[NDArray[Any]]:
    mesh = Path(f"{stem}_vh_clean_2.ply")
    with reading(mesh, "a ScanNet mesh"):
        cloud = PointCloud.from_array(read_ply(mesh, STANDARD))  # Repeated vertices stay, to match their labels.
    colour = np.zeros_like(cloud.xyz) if cloud.colour is None else (255 * cloud.colour).round()
    vertices = scannet.aligned(np.hstack([cloud.xyz, colour]), _alignment(Path(f"{stem}.txt")))
    semantic, instance = _labels(stem, len(vertices), nyu40_ids)
    numbers, boxes = scannet.object_numbers(semantic, instance), []
    for number in np.unique(numbers[numbers >= 0]):
        own = numbers == number
        low, high = vertices[own, :3].min(axis=0), vertices[own, :3].max(axis=0)
        if (high > low).all():
            boxes.append([*(low + high) / 2, *(high - low), semantic[own.argmax()]])
    kept = kept_rows(len(vertices))
    labels = (each[kept].astype(np.uint32) for each in (semantic, instance))
    return [vertices[kept].astype(np.float32), *labels, np.reshape(boxes, (-1, 7))]


def _alignment(path: Path) -> Floats:
    with reading(path, "a scene's facts"):
        rows = [line.partition("=")[2] for _, line in read_lines(path) if line.startswith("axisAlignment")]
        return np.array(rows[0].split(), dtype=np.float64).reshape(4, 4) if rows else np.eye(4)


def _labels(stem: Path, count: int, nyu40_ids: dict[str, int]) -> tuple[Integers, Integers]:
    """Each vertex's NYU40 id and instance; 0 where it has none."""
    with reading(path := Path(f"{stem}_vh_clean_2.0.010000.segs.json"), "a segment for each vertex"):
        segments = np.array(read_json(path)["segIndices"]).reshape(count)
    semantic, instance = np.zeros((2, count), np.int64)
    with reading(path := Path(f"{stem}.aggregation.json"), "groups of segments with known labels"):
        for group in read_json(path)["segGroups"]:
            own = np.isin(segments, group["segments"])
            semantic[own], instance[own] = nyu40_ids[group["label"]], group["objectId"] + 1
    return semantic, instance
