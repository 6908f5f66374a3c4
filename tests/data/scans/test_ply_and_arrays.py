import numpy as np
import pytest

from davnet import InputError
from davnet.data import read_points

XYZ = np.array([[0.5, -1, 2], [3, 4.25, 5], [3, 4.25, 5], [-6, 7, 0.125]])
COLOUR = np.array([[0, 51, 255], [255, 0, 0], [1, 2, 3], [9, 9, 9]], np.uint8)
INTENSITY = np.array([0.5, 1, 2, 3], np.float32)
PLY_FORMATS = ["ascii", "binary_little_endian", "binary_big_endian"]


def columns_of(xyz, names="xyz"):
    return dict(zip(names, xyz.T, strict=True))


def ply(columns, encoding, face=False):
    kinds = {"float32": "float", "float64": "double", "uint8": "uchar"}
    table = np.rec.fromarrays(list(columns.values()), names=list(columns))
    header = ["ply", f"format {encoding} 1.0", "comment a scan", f"element vertex {len(table)}"]
    header += [f"property {kinds[column.dtype.name]} {name}" for name, column in columns.items()]
    header += ["element face 1", "property list uchar uchar vertex_indices"] * face
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in table.tolist() + [(3, 0, 1, 3)] * face).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = table.astype(table.dtype.newbyteorder(order)).tobytes() + bytes([3, 0, 1, 3]) * face
    return "\n".join([*header, "end_header\n"]).encode() + body


@pytest.fixture
def read_ply(tmp_path):
    def read(data, name="scan.ply"):
        (tmp_path / name).write_bytes(data)
        return read_points(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", PLY_FORMATS)
@pytest.mark.parametrize("face", [False, True], ids=["cloud", "mesh"])
def test_a_ply_gives_every_vertex_with_colour_and_intensity(read_ply, encoding, face):
    columns = (
        columns_of(XYZ.astype(np.float32)) | {"intensity": INTENSITY} | columns_of(COLOUR, ["red", "green", "blue"])
    )
    cloud = read_ply(ply(columns, encoding, face))
    assert cloud.xyz.dtype == np.float64
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    np.testing.assert_allclose(cloud.colour, COLOUR / 255, rtol=1e-6)
    np.testing.assert_array_equal(cloud.intensity, INTENSITY)


@pytest.mark.parametrize("encoding", PLY_FORMATS)
@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_ply_of_any_length_keeps_survey_coordinates(read_ply, encoding, count):
    far = XYZ[:count] + 5412345.001
    np.testing.assert_array_equal(read_ply(ply(columns_of(far), encoding)).xyz, far)


def test_capitals_and_windows_line_ends_in_a_ply_do_not_matter(read_ply):
    data = ply(columns_of(XYZ, "XYZ"), "ascii").replace(b"\n", b"\r\n") + b"\r\n"
    np.testing.assert_array_equal(read_ply(data, "SCAN.PLY").xyz, XYZ)


@pytest.mark.parametrize("encoding", PLY_FORMATS)
def test_what_surrounds_a_plys_vertices_does_not_matter(read_ply, encoding):
    others = b"comment Gr\xf6\xdfe\nelement face 0\nelement camera 1\nproperty float focal\nend_header"
    np.testing.assert_array_equal(
        read_ply(ply(columns_of(XYZ), encoding).replace(b"end_header", others) + b"1.5\n\n").xyz, XYZ
    )


def test_a_text_ply_keeps_all_its_digits_and_names_a_bad_row(read_ply):
    data = ply(columns_of(XYZ + 5412345.001), "ascii").replace(b"double", b"float")
    np.testing.assert_array_equal(read_ply(data).xyz, XYZ + 5412345.001)
    with pytest.raises(InputError, match="row 12: expected 3 numbers"):
        read_ply(data[:-15])


def test_a_ply_without_a_coordinate_names_it(read_ply):
    with pytest.raises(InputError, match=r"scan\.ply: .*it has x, y, h"):
        read_ply(ply(columns_of(XYZ, "xyh"), "ascii"))


@pytest.mark.parametrize("encoding", PLY_FORMATS)
def test_holes_in_a_ply_are_dropped_and_counted(read_ply, encoding):
    with pytest.warns(UserWarning, match=r"scan\.ply: dropped 1 points"):
        cloud = read_ply(ply(columns_of(np.insert(XYZ, 1, np.nan, axis=0)), encoding))
    np.testing.assert_array_equal(cloud.xyz, XYZ)


@pytest.mark.parametrize("encoding", PLY_FORMATS)
@pytest.mark.parametrize("lost", [8, 15])
def test_a_ply_cut_short_is_an_error(read_ply, encoding, lost):
    with pytest.raises(InputError, match=r"scan\.ply"):
        read_ply(ply(columns_of(XYZ), encoding)[:-lost])


@pytest.mark.parametrize(
    "array", [XYZ.astype(np.float32), np.rec.fromarrays(XYZ.T, names="x,y,z")], ids=["plain", "named"]
)
def test_numpy_files_give_the_same_points(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "b.npz", array)
    np.savez_compressed(tmp_path / "c.npz", pose=np.eye(4), points=array)
    for name in ("a.npy", "b.npz", "c.npz"):
        np.testing.assert_array_equal(read_points(str(tmp_path / name)).xyz, XYZ)


def test_an_archive_of_several_unknown_arrays_lists_them(tmp_path):
    np.savez(tmp_path / "scan.npz", left=XYZ, right=XYZ)
    with pytest.raises(InputError, match=r"scan\.npz.*'left', 'right'"):
        read_points(tmp_path / "scan.npz")


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "scan.npy", XYZ.astype(object))
    with pytest.raises(InputError, match=r"scan\.npy.*pickle"):
        read_points(tmp_path / "scan.npy")


@pytest.mark.parametrize("name", ["scan.ply", "scan.npy", "scan.npz", "scan.doc"])
@pytest.mark.parametrize("content", [b"", b"not a scan"])
def test_a_file_that_is_no_scan_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_points(tmp_path / name)
