import numpy as np
import pytest

from davnet import InputError, ScanFormat
from davnet.data import read_points

ROWS = [["0.5", "-1.25", "2", "7"], ["3", "4.5", "5e-1", "9"], ["512345.678", "5412345.001", "1", "8"]]
NUMBERS = np.array(ROWS, float)


def text(separator=" ", order=(0, 1, 2, 3), start="", end=""):
    return "".join(start + separator.join(row[i] for i in order) + end + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(content, name="scan.csv", **fields):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_points(tmp_path / name, ScanFormat(**fields))

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(text(separator) for separator in (" ", "   ", "\t", ",", ", ", ";", " ; ")),
        text().replace("\n", "\r\n"),
        text().replace("\n", "\r"),
        text(",").replace("\n", "\n\n,,,\n"),
        text(",", end=","),
        text(start="  ", end=" "),
        text('","', start='"', end='"'),
        text(";").replace(".", ","),
        text().replace(".", ","),
        "\ufeff" + text(","),
        text("\t").encode("utf-16"),
        ("Büro, 2. Stock\n" + text()).encode("cp1252"),
        "Scan 2024 01 05\n" + text(),
        "Office scan,,,\n\nX,Y,Z,Intensity\n" + text(","),
        "//X Y Z Intensity\n3\n" + text(),
        "# columns: x y z i\n" + text() + "# end\n",
        "x (m);y (m);z (m);intensity\n" + text(";"),
        "intensity,z,y,x\n" + text(",", (3, 2, 1, 0)),
        "Northing,Easting,Elevation,I\n" + text(",", (1, 0, 2, 3)),
        ",x,y,z,intensity\n" + text(",", start="5,"),
        "x,y,z,i,range_mm\n" + text(",", end=",9"),
        "0,1,2,3\n" + text(","),
        "name,x,y,z,intensity,class\n" + text(",", start="P1,", end=",wall"),
        "2\n" + text().replace("\n512", "\n1\n512"),
    ],
)
def test_a_scan_as_people_save_it_gives_the_clean_points(read, content):
    cloud = read(content)
    np.testing.assert_array_equal(np.column_stack([cloud.xyz, cloud.intensity]), NUMBERS)


@pytest.mark.parametrize("content", ["", "\n", "x,y,z\n", "# nothing\n", "0\n"])
def test_a_file_without_rows_has_no_points(read, content):
    assert len(read(content)) == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text() + "1 2\n", "row 4: expected 4 numbers"),
        (text() + "\n1 2 three 4\n", "row 5: .*three"),
        ("1 2 three 4\n" + text(), "row 1"),
        (text(",") + "1,,3,4\n", "row 4"),
        ("A note, and no scan.\n", "row 1: expected x y z"),
        ("5\n" + text(), "promises 5 points"),
        ("id,a,b,c\n" + text(","), "--columns"),
        ("time px py pz\n" + text(), "--columns"),
        (text(";") + "1,200;2.5;3;4\n", "row 4: .*thousands"),
        ("".join(f"{i} 0.5 1.5 2.5\n" for i in range(20)), "numbers the rows"),
        (text(",") + "#DIV/0!,2,3,4\n", "row 4: #DIV/0!"),
        ("#N/A,2,3,4\n" + text(","), "row 1: #N/A"),
    ],
)
def test_a_damaged_or_ambiguous_file_names_the_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"scan\.csv.*{cause}"):
        read(content)


@pytest.mark.parametrize("numbers", [[1, 2, 5, 9, 10, 40], [1003, 17, 18, 500, 2, 1], [1, 2, 3, 1, 2, 3]])
@pytest.mark.parametrize(("end", "columns"), [("", "_,y,x,z"), (",TREE", "_,y,x,z,_"), (",7,8", "_,y,x,z,_,_")])
def test_a_survey_led_by_point_numbers_asks_for_its_columns(read, numbers, end, columns):
    xyz = np.random.default_rng(0).uniform(1000, 1100, (6, 3)).round(3)
    content = "".join(f"{number},{y},{x},{z}{end}\n" for number, (x, y, z) in zip(numbers, xyz, strict=True))
    with pytest.raises(InputError, match=f"numbers the rows.*{columns} if northing comes first"):
        read(content)
    np.testing.assert_array_equal(read(content, columns=columns).xyz, xyz)


def test_whole_coordinates_are_not_taken_for_point_numbers(read):
    rng = np.random.default_rng(0)
    in_mm = rng.integers(5000, size=(200, 4))
    raster = np.column_stack([*np.divmod(np.arange(200), 10), rng.random((200, 2))])
    for rows in (in_mm, in_mm[in_mm[:, 0].argsort()], raster):
        np.testing.assert_array_equal(read("".join(f"{x},{y},{z},{i}\n" for x, y, z, i in rows)).xyz, rows[:, :3])


def test_units_in_the_names_of_columns_are_used(read):
    in_mm = "x [mm],y [mm],z [mm],i\n" + text(",")
    np.testing.assert_allclose(read(in_mm).xyz, NUMBERS[:, :3] / 1000)
    mixed = read("Easting (m),Northing (m),Elevation (ft),i\n" + text(","))
    np.testing.assert_allclose(mixed.xyz, NUMBERS[:, :3] * [1, 1, 0.3048])
    with pytest.raises(InputError, match=r"scan\.csv.*--unit mm"):
        read(in_mm, unit="m")


def test_options_settle_what_a_file_leaves_open(read):
    np.testing.assert_array_equal(read("id,a,b,c\n" + text(","), columns="_,x,y,z").xyz, NUMBERS[:, 1:])
    np.testing.assert_allclose(read("x_mm,y_mm,z_mm,i\n" + text(","), unit="mm").xyz, NUMBERS[:, :3] / 1000)
    with pytest.raises(InputError, match="other places"):
        read("i,x,y,z\n" + text(","), columns="xyzi")
