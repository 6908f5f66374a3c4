"""SUN RGB-D's frames, with the labels of each version whose metadata is there."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.data.layouts import sunrgbd
from davnet.data.layouts.preparation.jobs import Job, kept_rows
from davnet.data.scans.depth import unproject
from davnet.errors import InputError
from davnet.extras import import_extra
from davnet.files import reading

_METADATA = {"v1": "SUNRGBDtoolbox/Metadata/SUNRGBDMeta.mat", "v2": "SUNRGBDMeta3DBB_v2.mat"}
_SPLITS = "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat"


@dataclass(frozen=True)
class _Frame:
    depth: Path
    image: Path
    intrinsics: Any
    tilt: Any
    boxes: dict[Path, NDArray[np.float64]] = field(default_factory=dict)
    """Each version's, by the stem of its files."""

    def outputs(self) -> list[Path]:
        return [Path(f"{stem}_{kind}") for stem in self.boxes for kind in ("pc.npz", "bbox.npy")]

    def arrays(self) -> list[NDArray[Any]]:
        points = unproject(self.depth, self.image, self.intrinsics, self.tilt)
        kept = points[kept_rows(len(points))].astype(np.float32)
        return [array for boxes in self.boxes.values() for array in (kept, boxes)]


def holds(raw: Path) -> bool:
    """Whether ``raw`` is SUN RGB-D's release."""
    return any((raw / name).exists() for name in ("SUNRGBD", "SUNRGBDtoolbox", _METADATA["v2"]))


def jobs(raw: Path, out: Path) -> list[Job]:
    """A job for each frame of the release ``raw``, which writes into ``out``."""
    versions = {version: raw / name for version, name in _METADATA.items() if (raw / name).exists()}
    if not versions:
        raise InputError(f"{raw / _METADATA['v1']}: no such file, nor {raw / _METADATA['v2']}; one holds the labels")
    with reading(raw / _SPLITS, "the lists alltrain and alltest"):
        split_of = {
            _local(raw, folder): split
            for split, key in (("train", "alltrain"), ("val", "alltest"))
            for folder in _load(raw / _SPLITS, key)
        }
    # The versions differ only in their labels, so each frame's points are made once.
    frames: dict[Path, _Frame] = {}
    for version, path in versions.items():
        with reading(path, "SUN RGB-D's metadata"):
            for number, facts in enumerate(_load(path, "SUNRGBDMeta"), start=1):
                depth, image = _local(raw, facts["depthpath"]), _local(raw, facts["rgbpath"])
                if split := split_of.get(depth.parents[1]):
                    frame = frames.setdefault(depth, _Frame(depth, image, facts["K"], facts["Rtilt"]))
                    stem = out / f"sunrgbd_pc_bbox_votes_50k_{version}_{split}" / f"{number:06d}"
                    frame.boxes[stem] = _boxes(facts["groundtruth3DBB"])
    if not frames:
        raise InputError(f"{raw / _SPLITS}: it lists none of the frames in {' or '.join(map(str, versions.values()))}")
    return [Job(frame.outputs(), frame.arrays) for frame in frames.values()]


def _load(path: Path, name: str) -> list[Any]:
    matlab = import_extra("scipy.io", "sunrgbd", f"{path}: reading MATLAB files")
    return _listed(matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name])


def _listed(value: Any) -> list[Any]:
    """MATLAB does not tell one item from a list of one."""
    return [value] if isinstance(value, dict | str) else list(value)


def _local(raw: Path, stored: str) -> Path:
    """The metadata names files by their places on several of its authors' machines."""
    parts = re.split(r"[/\\]+", stored.strip())
    if "SUNRGBD" not in parts:
        raise ValueError(f"the path {stored!r} does not lead through a folder SUNRGBD")
    return raw.joinpath(*parts[len(parts) - 1 - parts[::-1].index("SUNRGBD") :])


def _boxes(objects: Any) -> NDArray[np.float64]:
    names = sunrgbd.TASK.names
    rows = [
        [*sunrgbd.box_of(each["centroid"], each["coeffs"], each["orientation"]), names.index(each["classname"])]
        for each in _listed(objects)
        if isinstance(each["classname"], str) and each["classname"] in names and np.all(each["coeffs"])
    ]
    return np.asarray(np.reshape(rows, (-1, 8)) / [*sunrgbd.FROM_STORED, 1])
