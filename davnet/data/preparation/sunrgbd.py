"""SUN RGB-D's frames, with the labels of each version whose metadata is there."""

from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from davnet.data import sunrgbd
from davnet.data.preparation.jobs import Job, kept_rows
from davnet.data.scans.depth import unproject
from davnet.errors import InputError
from davnet.extras import import_extra
from davnet.files import reading

_METADATA = {"v1": "SUNRGBDtoolbox/Metadata/SUNRGBDMeta.mat", "v2": "SUNRGBDMeta3DBB_v2.mat"}
_SPLITS = "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat"
_AUTHORS_FOLDER = "/n/fs/sun3d/data"


def holds(raw: Path) -> bool:
    return any((raw / name).exists() for name in ("SUNRGBD", "SUNRGBDtoolbox", _METADATA["v2"]))


def jobs(raw: Path, out: Path) -> list[Job]:
    versions = {version: raw / name for version, name in _METADATA.items() if (raw / name).exists()}
    if not versions:
        raise InputError(f"{raw / _METADATA['v1']}: no such file, nor {raw / _METADATA['v2']}; one holds the labels")
    with reading(raw / _SPLITS, "the lists alltrain and alltest"):
        split_of = {
            _local(raw, folder): split
            for split, key in (("train", "alltrain"), ("val", "alltest"))
            for folder in _load(raw / _SPLITS, key)
        }
    made = []
    for version, path in versions.items():
        with reading(path, "SUN RGB-D's metadata"):
            for number, frame in enumerate(_load(path, "SUNRGBDMeta"), start=1):
                depth, image = _local(raw, frame["depthpath"]), _local(raw, frame["rgbpath"])
                if split := split_of.get(depth.parents[1]):
                    stem = out / f"sunrgbd_pc_bbox_votes_50k_{version}_{split}" / f"{number:06d}"
                    make = partial(_arrays, depth, image, frame["K"], frame["Rtilt"], _boxes(frame["groundtruth3DBB"]))
                    made.append(Job([Path(f"{stem}_pc.npz"), Path(f"{stem}_bbox.npy")], make))
    return made


def _load(path: Path, name: str) -> list[Any]:
    matlab = import_extra("scipy.io", "sunrgbd", f"{path}: reading MATLAB files")
    return _listed(matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name])


def _listed(value: Any) -> list[Any]:
    """MATLAB does not tell one item from a list of one."""
    return [value] if isinstance(value, dict | str) else list(value)


def _local(raw: Path, stored: str) -> Path:
    return raw / PurePosixPath(stored.strip()).relative_to(_AUTHORS_FOLDER)


def _boxes(objects: Any) -> NDArray[np.float64]:
    names = sunrgbd.TASK.names
    rows = [
        [*sunrgbd.box_of(each["centroid"], each["coeffs"], each["orientation"]), names.index(each["classname"])]
        for each in _listed(objects)
        if isinstance(each["classname"], str) and each["classname"] in names and np.all(each["coeffs"])
    ]
    return np.asarray(np.reshape(rows, (-1, 8)) / [*sunrgbd.FROM_STORED, 1])


def _arrays(depth: Path, image: Path, intrinsics: Any, tilt: Any, boxes: NDArray[Any]) -> list[NDArray[Any]]:
    points = unproject(depth, image, intrinsics, tilt)
    return [points[kept_rows(len(points))].astype(np.float32), boxes]
