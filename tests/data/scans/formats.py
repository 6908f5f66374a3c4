"""One scan, written in each format by the library that owns it."""

import laspy
import numpy as np
import pytest
import scipy.io
import trimesh

from tests.skips import NO_PYE57, NO_PYPCD4

_RNG = np.random.default_rng(0)
XYZ = _RNG.integers(-4000, 4000, (40, 3)) / 8
COLOUR = _RNG.integers(256, size=(40, 3)).astype(np.uint8)
INTENSITY = _RNG.integers(1, 1000, 40).astype(np.float32)


def _ply(encoding):
    return lambda path: path.write_bytes(trimesh.PointCloud(XYZ, COLOUR).export(file_type="ply", encoding=encoding))


def _pcd(encoding):
    def write(path):
        pypcd4 = pytest.importorskip("pypcd4", reason=NO_PYPCD4)
        rows = np.column_stack([XYZ.astype(np.float32), INTENSITY, pypcd4.PointCloud.encode_rgb(COLOUR)])
        pypcd4.PointCloud.from_xyzirgb_points(rows).save(path, pypcd4.Encoding[encoding])

    return write


def _las(path):
    data = laspy.create(point_format=2)
    data.header.scales = [0.001] * 3
    data.x, data.y, data.z = XYZ.T
    data.red, data.green, data.blue = 257 * COLOUR.T.astype(np.uint16)
    data.intensity = INTENSITY.astype(np.uint16)
    data.write(path)


def _e57(path):
    """As two scans, each in a frame of its own."""
    with pytest.importorskip("pye57", reason=NO_PYE57).E57(str(path), mode="w") as file:
        for rows, shift in ((slice(25), np.array([1.0, 2, 3])), (slice(25, None), np.zeros(3))):
            columns = [*(XYZ[rows] - shift).T, INTENSITY[rows], *COLOUR[rows].T]
            names = "cartesianX", "cartesianY", "cartesianZ", "intensity", "colorRed", "colorGreen", "colorBlue"
            fields = dict(zip(names, map(np.ascontiguousarray, columns), strict=True))
            file.write_scan_raw(fields, rotation=np.array([1.0, 0, 0, 0]), translation=shift)


WRITERS = {
    "ascii.ply": _ply("ascii"),
    "binary.ply": _ply("binary"),
    "ascii.pcd": _pcd("ASCII"),
    "binary.pcd": _pcd("BINARY"),
    "compressed.pcd": _pcd("BINARY_COMPRESSED"),
    "scan.las": _las,
    "scan.laz": _las,
    "scan.e57": _e57,
    "scan.npy": lambda path: np.save(path, np.hstack([XYZ, COLOUR])),
    "scan.npz": lambda path: np.savez_compressed(path, points=XYZ, colors=COLOUR / 255, intensity=INTENSITY),
    "scan.mat": lambda path: scipy.io.savemat(path, {"instance": np.hstack([XYZ, COLOUR / 255])}),
    "scan.xyz": lambda path: np.savetxt(path, np.hstack([XYZ, COLOUR])),
    "scan.pts": lambda path: np.savetxt(path, np.column_stack([XYZ, INTENSITY, COLOUR]), header="40", comments=""),
}
