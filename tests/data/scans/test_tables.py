import numpy as np
import pytest
import torch

from davnet import InputError, ScanFormat, Scene
from davnet.data import read_points

ROWS = np.random.default_rng(0).integers(1, 200, (48, 4)) / 2
XYZ = ROWS[:, :3]
BOX = [1, 2, 3, 4, 5, 6, 0.5]


class Frame:
    """What the data frames of pandas and polars have in common. Neither is a Mapping."""

    def __init__(self, columns, rows):
        self.columns, self._rows = list(columns), rows

    def __getitem__(self, label):
        return self._rows[:, self.columns.index(label)]

    def __array__(self, dtype=None, copy=None):
        return self._rows


@pytest.mark.parametrize(
    ("scan", "columns"),
    [
        (Frame(["intensity", "x", "y", "z"], ROWS[:, [3, 0, 1, 2]]), None),
        (Frame(["intensity", "x", "y", "z"], ROWS[:, [3, 0, 1, 2]]), "xyzi"),
        (Frame(["class", " Z", " Y", " X", "i"], np.c_[np.full(48, "wall", object), ROWS[:, [2, 1, 0, 3]]]), None),
        (Frame(range(4), ROWS), None),
        (Frame("abcd", ROWS[:, ::-1]), "izyx"),
        (ROWS.reshape(6, 8, 4), None),
        (ROWS[None], None),
        (ROWS[:, ::-1].reshape(6, 8, 4), "izyx"),
        (ROWS.ravel(), 4),
        (ROWS[:, ::-1].ravel(), "izyx"),
        (torch.tensor(ROWS, requires_grad=True), None),
        (torch.tensor(ROWS[:, ::-1].copy()).bfloat16(), "izyx"),
        (list(torch.tensor(ROWS, requires_grad=True)), None),
        (dict(zip("xyzi", torch.tensor(ROWS, requires_grad=True).T.reshape(4, 6, 8), strict=True)), None),
        (Scene(ROWS, [BOX]), None),
    ],
)
def test_points_are_read_from_whatever_holds_them(scan, columns):
    cloud = read_points(scan, ScanFormat(columns=columns))
    np.testing.assert_array_equal(np.column_stack([cloud.xyz, cloud.intensity]), ROWS)


def test_files_may_be_flat_or_organised(tmp_path):
    np.save(tmp_path / "flat.npy", ROWS.ravel())
    np.testing.assert_array_equal(read_points(tmp_path / "flat.npy", ScanFormat(columns="xyzi")).xyz, XYZ)
    np.savez(tmp_path / "image.npz", points=XYZ.reshape(6, 8, 3), rgb=XYZ.reshape(6, 8, 3))
    cloud = read_points(tmp_path / "image.npz")
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    np.testing.assert_allclose(cloud.colour, XYZ / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("scan", "columns", "cause"),
    [
        (ROWS.ravel(), None, "--columns"),
        (ROWS.ravel(), 5, "not rows of 5"),
        (Frame("abcd", ROWS), None, "it has a, b, c, d.*--columns"),
        (np.ones((8, 20_000, 3)), None, "batch of scans"),
        (np.ones((3, 48, 64)), None, "last axis"),
        ({"x": [1, 2], "y": [1, 2], "z": [1]}, None, "differ in length"),
    ],
)
def test_a_table_that_leaves_doubt_is_refused(scan, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_points(scan, ScanFormat(columns=columns))


@pytest.mark.parametrize("form", ["plain", "whole", "named", "organised"])
def test_masked_points_are_dropped_and_counted(form):
    masked = np.ma.masked_array(2 * XYZ)
    masked[5, 2] = masked[9] = np.ma.masked
    scan = {
        "plain": masked,
        "whole": masked.astype(int),
        "named": masked.view([(axis, float) for axis in "xyz"]),
        "organised": masked.reshape(6, 8, 3),
    }[form]
    with pytest.warns(UserWarning, match="dropped 2 points"):
        cloud = read_points(scan)
    np.testing.assert_array_equal(cloud.xyz, np.delete(2 * XYZ, [5, 9], axis=0))


def test_boxes_may_require_grad_but_not_be_masked():
    box = torch.tensor(BOX, requires_grad=True)
    for boxes in (box[None], [box], [[*BOX[:6], box[6]]]):
        assert Scene([], boxes).boxes.tolist() == [BOX]
    with pytest.raises(InputError, match=r"box 0: .*masked"):
        Scene([], np.ma.masked_equal([BOX], 4))


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    np.save(tmp_path / "a.npy", XYZ)
    np.testing.assert_array_equal(read_points("~/a.npy").xyz, XYZ)
