import importlib.util
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from davnet import InputError, ScanFormat
from davnet.data import read_points
from tests.data.scans.formats import COLOUR, INTENSITY, WRITERS, XYZ
from tests.skips import NO_PYE57


@pytest.mark.parametrize("name", WRITERS)
def test_one_scan_gives_equal_points_in_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    cloud = read_points((tmp_path / name).rename(tmp_path / name.upper()))
    np.testing.assert_allclose(cloud.xyz, XYZ, atol=1e-9)
    if name != "ascii.pcd":  # pypcd4 rounds the packed colour away as it writes text.
        np.testing.assert_allclose(cloud.colour, COLOUR / 255, atol=1e-6)
    if not name.endswith((".ply", ".npy", ".mat", ".xyz")):
        np.testing.assert_array_equal(cloud.intensity, INTENSITY)


@pytest.mark.parametrize("packed", ["4.2108e+06", "4210800", repr(struct.unpack("f", struct.pack("I", 4210800))[0])])
def test_a_text_pcds_colour_is_unpacked_however_it_is_written(tmp_path, packed):
    (tmp_path / "a.pcd").write_text(
        f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS 1\nDATA ascii\n1\t2  3 {packed} \n"
    )
    assert (255 * read_points(tmp_path / "a.pcd").colour).round().tolist() == [[0x40, 0x40, 0x70]]


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_pcds_empty_and_repeated_fields_are_passed_over(tmp_path, encoding):
    point = struct.pack("<5f", 1, 2, 3, 4, 5)
    body = {
        "ascii": b"1 2 3 4 5\n",
        "binary": point,
        "binary_compressed": struct.pack("<IIB", 21, 20, 19) + point,  # LZF's code for 20 bytes as they are.
    }[encoding]
    header = f"FIELDS x _ y z t T\nSIZE 4 0 4 4 4 4\nTYPE F F F F F F\nCOUNT 1 0 1 1 1 1\nPOINTS 1\nDATA {encoding}\n"
    (tmp_path / "a.pcd").write_bytes(header.encode() + body)
    assert read_points(tmp_path / "a.pcd").xyz.tolist() == [[1, 2, 3]]


def test_a_raw_file_asks_for_its_width(tmp_path):
    np.arange(120, dtype=np.float32).tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=r"a\.bin.*allows 3, 4, 5, 6.*--columns"):
        read_points(tmp_path / "a.bin")
    assert read_points(tmp_path / "a.bin", ScanFormat(columns="6")).xyz[1].tolist() == [6, 7, 8]
    cloud = read_points(tmp_path / "a.bin", ScanFormat(columns="ring, x, y, z, intensity"))
    assert (cloud.xyz[1].tolist(), cloud.intensity[1]) == ([6, 7, 8], 9)
    with pytest.raises(InputError, match="middle of a point of 7"):
        read_points(tmp_path / "a.bin", ScanFormat(columns="xyzirgb"))


def test_normals_are_not_taken_for_colour():
    assert read_points([[1, 2, 3, 0, -1, 0]]).colour is None


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57", None)
    (tmp_path / "a.e57").touch()
    with pytest.raises(InputError, match="pip install pye57"):
        read_points(tmp_path / "a.e57")


UNDER_A_MEMORY_CAP = """
import json, resource, sys
import importlib.util, laspy, lazrs, scipy.io
from imagecodecs import lzf_decode
if importlib.util.find_spec("pye57"):
    import pye57
from davnet import InputError
from davnet.data import read_points

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
messages = {}
for path in sys.argv[1:]:
    try:
        read_points(path)
    except InputError as error:
        messages[path] = str(error)
print(json.dumps(messages))
"""


def claiming(name, data, count):
    if name.endswith((".las", ".laz")):
        return data[:107] + struct.pack("<I", count) + data[111:]
    if name.endswith(".npy"):
        return data.replace(b"(40, 6), }" + b" " * (len(str(count)) - 2), b"(%d, 6), }" % count)
    return data.replace(b"vertex 40", b"vertex %d" % count).replace(b"POINTS 40", b"POINTS %d" % count)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs /proc")
def test_cut_files_and_false_headers_are_refused_within_a_memory_cap(tmp_path):
    expected = {}
    for name, write in WRITERS.items():
        if (writer := {"e57": "pye57", "pcd": "pypcd4"}.get(name[-3:])) and not importlib.util.find_spec(writer):
            continue
        write(tmp_path / name)
        data = (tmp_path / name).read_bytes()
        variants = {"cut": (data[: len(data) * 3 // 4], "")}
        for count, cause in ((4_000_000_000, "the limit is"), (150_000_000, "")):
            variants[count] = (b"%d" % count + data[2:] if name.endswith("pts") else claiming(name, data, count), cause)
        for label, (content, cause) in variants.items():
            if content != data:
                (path := tmp_path / f"{label}-{name}").write_bytes(content)
                expected[str(path)] = cause
    with zipfile.ZipFile(tmp_path / "false.npz", "w") as archive:
        archive.write(tmp_path / "150000000-scan.npy", "pc.npy")
    expected[str(tmp_path / "false.npz")] = "cut short"

    done = subprocess.run([sys.executable, "-c", UNDER_A_MEMORY_CAP, *expected], capture_output=True, check=True)
    messages = json.loads(done.stdout)
    assert messages.keys() == expected.keys()
    assert len(messages) > (30 if sys.version_info < (3, 15) else 20)
    for path, cause in expected.items():
        assert messages[path].startswith(path)
        assert cause in messages[path]
        assert "more memory" not in messages[path]


@pytest.mark.filterwarnings("ignore:.*not finite")
@pytest.mark.parametrize(
    ("name", "points", "colour", "intensity"),
    [
        ("labelcloud/pointclouds/exemplary.ply", 86_357, True, False),
        ("las/autzen_trim.laz", 110_000, True, True),
        ("las/extrabytes.las", 1065, True, True),
        ("las/simple.las", 1065, True, True),
        ("pcd/lamppost.pcd", 1771, False, False),
        ("pcd/min_cut_segmentation_tutorial.pcd", 9311, False, False),
        ("pcd/table_scene_mug_stereo_textured.pcd", 640 * 480, True, False),
        ("sustechpoints/lidar/000950.pcd", 68_242, False, True),
        ("text/autzen.pts", 10, True, True),
        ("text/multisensor_lidar.xyz", 33_656, False, False),
    ],
)
def test_other_tools_files_give_the_points_that_they_declare(real_data, name, points, colour, intensity):
    cloud = read_points(real_data / "formats" / name)
    assert (len(cloud) + cloud.dropped, cloud.colour is not None, cloud.intensity is not None) == (
        points,
        colour,
        intensity,
    )


def test_an_e57_may_have_16_bit_colour(real_data):
    pytest.importorskip("pye57", reason=NO_PYE57)
    cloud = read_points(real_data / "formats/e57/ColourRepresentation.e57")
    assert (len(cloud), np.abs(cloud.xyz).max()) == (153, pytest.approx(0.5))
    assert np.unique((cloud.colour * 65535).round()).tolist() == [0, 65280]


def test_a_damaged_e57_is_refused_in_one_line(tmp_path):
    WRITERS["scan.e57"](path := tmp_path / "scan.e57")
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match=r"\A.*scan\.e57: cannot be read.*\Z"):
        read_points(path)


def test_a_panic_in_the_laz_decoder_is_an_error_of_that_file(tmp_path, monkeypatch):
    def panic(*_):
        raise type("PanicException", (BaseException,), {})("not implemented")

    WRITERS["scan.laz"](tmp_path / "scan.laz")
    monkeypatch.setattr("laspy.LasReader.read_points", panic)
    with pytest.raises(InputError, match=r"scan\.laz.*decoder failed \(not implemented\)"):
        read_points(tmp_path / "scan.laz")


def test_a_raw_depth_frame_stands_upright_on_its_floor(real_data):
    xyz = read_points(real_data / "formats/sunrgbd-depth/img_0063/depth/img_0063_abs.png").xyz
    floor = xyz[xyz[:, 2] < xyz[:, 2].min() + 0.12]
    slopes = np.linalg.lstsq(np.column_stack([floor[:, :2], np.ones(len(floor))]), floor[:, 2])[0][:2]
    assert len(floor) > 10_000
    assert np.abs(slopes).max() < 0.1
