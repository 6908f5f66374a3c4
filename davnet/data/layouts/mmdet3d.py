"""SUN RGB-D and ScanNet as mmdetection3d prepares them: ``points/``, and ``SET_infos_SPLIT.pkl`` in either layout."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from davnet.data.labels.objects import each_parsed
from davnet.data.layouts import scannet, sunrgbd
from davnet.data.layouts.base import Layout
from davnet.data.layouts.pickles import read_pickle
from davnet.data.scans.arrays import read_bin
from davnet.files import reading
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import PointCloud, Scene, checked_boxes

_INFOS = re.compile(r"(sunrgbd|scannet)_infos_?(\w*)\.pkl", re.IGNORECASE)
_CLASSES = {"sunrgbd": sunrgbd.TASK.names, "scannet": scannet.TASK.names}


class MMDetection3DLayout(Layout):
    """SUN RGB-D or ScanNet as mmdetection3d prepares them."""

    priority = -10
    verbatim = True

    def holds(self, root: Path) -> bool:
        """Whether it has an infos file."""
        return bool(_infos(root))

    def splits(self, root: Path) -> list[str]:
        """Those that have an infos file."""
        return [split for split in _infos(root) if split]

    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The scenes in the split's infos file."""
        path = _infos(root)[split or ""]
        with reading(path, "mmdetection3d's infos"):
            infos = read_pickle(path)
            entries = infos["data_list"] if isinstance(infos, dict) else each_parsed(path, infos, _in_current_layout)
            categories = infos.get("metainfo", {}).get("categories") if isinstance(infos, dict) else None
            usual = _CLASSES[path.name.lower().partition("_")[0]]
            names = {label: name for name, label in (categories or {name: i for i, name in enumerate(usual)}).items()}
        return each_parsed(path, entries, partial(_scene, path, names))


def _infos(root: Path) -> dict[str, Path]:
    return {match[2].lower(): path for path in sorted(root.iterdir()) if (match := _INFOS.fullmatch(path.name))}


def _in_current_layout(old: dict[str, Any]) -> dict[str, Any]:
    annotations = old.get("annos", {"gt_num": 0})
    rows = (
        zip(annotations["gt_boxes_upright_depth"], annotations["class"], strict=True) if annotations["gt_num"] else ()
    )
    return old | {
        "lidar_points": {"lidar_path": old["pts_path"]},
        "instances": [{"bbox_3d": box, "bbox_label_3d": label} for box, label in rows],
        "axis_align_matrix": annotations.get("axis_align_matrix"),
    }


def _scene(path: Path, names: dict[int, str], entry: dict[str, Any]) -> Scene:
    scan = _file(path.parent, "points", entry["lidar_points"]["lidar_path"])
    objects = [each for each in entry.get("instances", ()) if each["bbox_label_3d"] != -1]
    if unknown := [each["bbox_label_3d"] for each in objects if each["bbox_label_3d"] not in names]:
        raise ValueError(f"{unknown[0]} is not one of the {len(names)} classes")
    boxes = checked_boxes([each["bbox_3d"] for each in objects], lambda row: f"{scan.stem}, box {row + 1}")
    masks = [
        _file(path.parent, f"{kind}_mask", entry[key])
        for kind in ("semantic", "instance")
        if entry.get(key := f"pts_{kind}_mask_path")
    ]
    points = partial(
        _read_scan, scan, entry["lidar_points"].get("num_pts_feats", 6), entry.get("axis_align_matrix"), masks
    )
    return Scene(points, boxes, [names[each["bbox_label_3d"]] for each in objects], scan.stem)


def _file(root: Path, folder: str, stored: str) -> Path:
    """Paths are stored with or without their folder, and with either slash."""
    return root / folder / re.split(r"[/\\]", stored)[-1]


def _read_scan(path: Path, columns: int, alignment: Any, masks: list[Path]) -> PointCloud:
    with reading(path, "mmdetection3d's points"):
        rows = read_bin(path, ScanFormat(columns=str(columns))).astype(np.float64)
        if alignment is not None:  # ScanNet's boxes are stored aligned, but its points are not.
            rows = scannet.aligned(rows, np.reshape(alignment, (4, 4)))
    labels = []
    for mask in masks:
        with reading(mask, f"one label for each point of {path.name}"):
            labels.append(np.fromfile(mask, "<i8").reshape(len(rows)))
    return PointCloud.from_array(rows, str(path), scannet.object_numbers(*labels) if len(labels) == 2 else None)
