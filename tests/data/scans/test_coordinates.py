import numpy as np
import pytest

from davnet import InputError, ScanFormat
from davnet.data import read_points

UNIT_CUBE = np.random.default_rng(0).random((2000, 3))
TABLE, ROOM, STREET = UNIT_CUBE * [0.4, 0.3, 0.2], UNIT_CUBE * [6, 5, 3], UNIT_CUBE * [80, 40, 6]
UTM = np.array([512_345.0, 5_412_345, 300])
RASTER = np.column_stack([*np.divmod(np.arange(2000), 40), ROOM[:, 2]])


@pytest.mark.parametrize(
    "xyz", [TABLE + UTM, ROOM + UTM, STREET + UTM, STREET + UTM[[1, 1, 2]], ROOM + UTM[[0, 2, 1]], TABLE + 2e5]
)
def test_survey_coordinates_that_were_float32_are_refused_however_they_are_stored(tmp_path, xyz):
    np.testing.assert_array_equal(read_points(xyz).xyz, xyz)
    rounded = xyz.astype(np.float32)
    np.savetxt(tmp_path / "a.xyz", rounded, "%.6f")
    for scan in (rounded, rounded.astype(np.float64), np.vstack([rounded, np.zeros((3000, 3))]), tmp_path / "a.xyz"):
        with pytest.raises(InputError, match=r"rounded to float32.*steps of .* m.*float64"):
            read_points(scan)


@pytest.mark.parametrize("xyz", [ROOM, STREET])
@pytest.mark.parametrize("place", [(-123.07, 44.05, 120), (44.05, -123.07, 0), (0.1, 51.5, 10)])
def test_degrees_are_refused_without_a_header_too(xyz, place):
    with pytest.raises(InputError, match=r"longitude and latitude in degrees.*project it"):
        read_points(xyz * [1e-5, 1e-5, 1] + place)


@pytest.mark.parametrize(
    ("xyz", "unit"),
    [
        ((ROOM + 20_000).astype(np.float32), "m"),
        ((STREET + UTM[[0, 0, 2]]).astype(np.float32), "m"),
        ((1000 * ROOM + 5e6).astype(np.float32), "mm"),
        ((ROOM + UTM).round(2), "m"),
        (RASTER + UTM, "m"),
        (RASTER * 0.5 + UTM, "m"),
        (RASTER + UTM[[1, 1, 2]], "m"),
        (UNIT_CUBE * [0.2, 0.2, 12] + [20, 30, 0], "m"),
        (UNIT_CUBE * [0, 0, 12] + [20, 30, 0], "m"),
        (np.vstack([[[20, 30, -9999]] * 3, TABLE + np.array([20, 30, 0])]), "m"),
    ],
    ids=["near", "street", "mm", "cm steps", "raster", "fine raster", "far raster", "pole", "line", "strays"],
)
def test_coordinates_that_are_good_enough_are_read(xyz, unit):
    assert len(read_points(xyz, ScanFormat(unit=unit))) == len(xyz)
