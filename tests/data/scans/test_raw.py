import numpy as np
import pytest

from davnet import InputError, ScanFormat
from davnet.data import read_points

_RNG = np.random.default_rng(0)
XYZ = _RNG.uniform([0, -20, -2], [60, 20, 1], (840, 3))
EXTRA = _RNG.random((840, 4)) * [1, 32, 0.1, 1]


@pytest.mark.parametrize("width", [3, 4, 5, 6])
@pytest.mark.parametrize(
    "xyz",
    [XYZ, XYZ.astype(np.float32), (1000 * XYZ).round(), XYZ + 5e6, XYZ / 100, XYZ[:10]],
    ids=["plain", "widened", "whole", "far", "small", "few"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_raw_file_may_be_of_either_precision(tmp_path, width, xyz, dtype):
    xyz = xyz if dtype is np.float64 else xyz % 10_000
    rows = np.hstack([xyz, EXTRA[: len(xyz), : width - 3].astype(xyz.dtype)]).astype(dtype)
    rows.tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_points(tmp_path / "a.bin", ScanFormat(columns=width)).xyz, rows[:, :3])


def test_beams_with_no_return_do_not_hide_a_files_precision(tmp_path):
    np.vstack([np.zeros((1000, 3)), XYZ]).tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_points(tmp_path / "a.bin", ScanFormat(columns=3)).xyz, XYZ)


def test_packed_colour_does_not_make_a_file_float64(tmp_path):
    packed = _RNG.integers(2**24, size=len(XYZ), dtype=np.uint32).view(np.float32)
    rows = np.column_stack([packed, np.abs(XYZ).astype(np.float32) + 1])
    rows.tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_points(tmp_path / "a.bin", ScanFormat(columns="_xyz")).xyz, rows[:, 1:])


@pytest.mark.parametrize("width", [3, 4, 5, 6, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sweep_in_kittis_layout_may_have_another_width(tmp_path, width, dtype):
    (tmp_path / "velodyne").mkdir()
    rows = np.hstack([XYZ, EXTRA]).astype(dtype)[:, :width]
    rows.tofile(path := tmp_path / "velodyne/a.bin")
    np.testing.assert_array_equal(read_points(path).xyz, rows[:, :3])
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match=f"middle of a point of {width} {dtype.__name__}"):
        read_points(path)
