import numpy as np
import pytest

from davnet import Detections, InputError
from davnet.data import read_detections, read_labels, write_detections, write_labels

BOXES = [[1.5, -2, 0.25, 0.5, 0.75, 1, 0.5], [0, 3, 1, 2, 1, 0.5, -1.25]]
NAMES = ["chair", "night stand"]
FIRST, SECOND = "1.5 -2 0.25 0.5 0.75 1 0.5 chair\n", "0 3 1 2 1 0.5 -1.25 night stand\n"
CLEAN = FIRST + SECOND


def separated(separator):
    return CLEAN.replace(" ", separator).replace(f"night{separator}", "night ")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "room.txt"
        path.write_bytes(text.encode(encoding))
        return path

    return save


AS_SAVED = {
    "clean": CLEAN,
    "commas": separated(","),
    "commas and spaces": separated(", "),
    "tabs": separated("\t"),
    "aligned with tabs": separated("\t\t"),
    "aligned with spaces": separated("   "),
    "a tab before the name": CLEAN.replace(" chair", "\tchair"),
    "decimal commas": separated(";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(".", ","),
    "all in quotes": "".join(f'"{row}"\n' for row in separated('","').splitlines()),
    "empty last cells": separated(",").replace("\n", ",,\n"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": f"\n{FIRST} \n,,,,,,,\n{SECOND}\n",
    "exponents": CLEAN.replace("1.5", "1.5E+00"),
    "comments": f"# z is up, x is ahead and y is to the left\n{FIRST[:-1]}  # checked 2 times\n{SECOND}",
    "header": "X,Y,Z,Length,Width,Height,Heading,Class\n" + separated(","),
    "header with units": "x (m);y (m);z (m);dx;dy;dz;yaw [rad];name\n" + separated(";"),
    "header in a comment": "# columns: x y z dx dy dz yaw name\n" + CLEAN,
    "title and header": "Room 12\n\nx y z dx dy dz yaw name\n" + CLEAN,
    "title with a year": "2024 survey of the hall\n" + CLEAN,
    "separator hint": "sep=;\n" + separated(";"),
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rows_as_people_save_them_give_the_clean_result(saved, text, encoding):
    boxes, names = read_labels(saved(text, encoding))
    assert (boxes.tolist(), names) == (BOXES, NAMES)


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing here\n", "x,y,z,dx,dy,dz,yaw,name\n", "0,1,2,3,4,5,6,7\n"])
def test_a_file_without_rows_has_no_boxes(saved, text):
    boxes, names = read_labels(saved(text))
    assert (boxes.shape, names) == ((0, 7), [])


@pytest.mark.parametrize("text", ["1 2 3 4 5 6 chair", "1,2,3,4,5,6,,chair"])
def test_a_box_of_six_numbers_has_yaw_zero(saved, text):
    boxes, names = read_labels(saved(text))
    assert (boxes.tolist(), names) == ([[1, 2, 3, 4, 5, 6, 0]], ["chair"])


def test_a_row_shorter_than_the_others_is_pointed_out(saved):
    with pytest.warns(UserWarning, match=r"room\.txt, row 3: six numbers"):
        read_labels(saved(CLEAN + "1 2 3 4 5 6 chair"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 2 3 0 5 6 0 chair", "above zero"),
        ("1 2 3 4 -5 6 0 chair", "above zero"),
        ("1 2 nan 4 5 6 0 chair", "finite"),
        ("1 2 3 4 5 6 nan chair", "finite"),
        ("1 2 3 4 5 chair", "six numbers"),
        ("1,2,,4,5,6,0,chair", "six numbers"),
        ("chair 1 2 3 4 5 6 0", "six numbers"),
        ("1 2 3 4 5 6 0.5", "name is missing"),
        ("1 2 3 4 5 6 0 chair 0.9", "more numbers"),
        ("1 2 3 4 5 6 0 chair 1", "more numbers"),
        ("1 2 3 4 5 6 0 0 0 chair", "more numbers"),
        ("1,2,3,4,5,6,0,chair,occluded", "more columns"),
        ('"1,200",2,3,4,5,6,0.5,chair', "thousands"),
        ("1 2 3 4 5 6 90° chair", "yaw is not a plain number"),
        ("1, 2, 3, 4, 5, 6, 0.5 chair", "another separator"),
    ],
)
@pytest.mark.parametrize(("before", "number"), [("", 1), (f"# boxes\n{FIRST}\n", 4)])
def test_a_bad_row_is_an_error_naming_file_row_and_cause(saved, row, cause, before, number):
    with pytest.raises(InputError, match=rf"room\.txt, row {number}: .*{cause}"):
        read_labels(saved(f"{before}{row}\n{SECOND}"))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("x y z w l h yaw name", "another order"),
        (",x,y,z,dx,dy,dz,name", "an index"),
        ("id,x,y,z,dx,dy,dz,name", "an index"),
        ("x,y,z,dx,dy,dz,name,yaw", "another order"),
        ("x,y,z,dx,dy,dz,class_id,name", "in the place of yaw"),
        ("x y z w h d yaw name", "another order"),
        ("# h w l x y z yaw name", "another order"),
        ("x,y,z,dx,dy,dz,yaw (deg),name", "unit deg"),
        ("x_mm y_mm z_mm dx_mm dy_mm dz_mm yaw name", "unit mm"),
        ("xmin ymin zmin xmax ymax zmax name", "corners"),
    ],
)
def test_a_header_that_tells_of_another_convention_is_an_error(saved, header, cause):
    with pytest.raises(InputError, match=f"row 1: .*{cause}"):
        read_labels(saved(f"{header}\n{CLEAN}"))


def test_a_file_of_prose_is_not_a_scene_without_objects(saved):
    with pytest.raises(InputError, match="row 1: expected x y z"):
        read_labels(saved("still to be labelled"))


@pytest.mark.parametrize(
    "name", ["night stand", "7", "box 2", "2 seater", "pipe 0.5", 'tv 32"', "a,b;c", "bin # 3", "椅子"]
)
def test_any_class_name_survives_writing(tmp_path, name):
    write_labels(tmp_path / "labels.txt", np.array(BOXES), [name, "chair"])
    boxes, names = read_labels(tmp_path / "labels.txt")
    assert (boxes.tolist(), names) == (BOXES, [name, "chair"])
    write_detections(tmp_path / "found.txt", Detections(boxes, np.array([1, 1e-9]), np.array([0, 0]), (name,)))
    found = read_detections(tmp_path / "found.txt")
    assert (found.boxes.tolist(), found.names, found.scores.tolist()) == (BOXES, [name, name], [1, 1e-9])


def test_survey_coordinates_survive_writing(tmp_path):
    box = [512345.678, 5412345.678, 301.5, 1, 1, 2, 0]
    write_labels(tmp_path / "labels.txt", np.array([box]), ["post"])
    assert read_labels(tmp_path / "labels.txt")[0].tolist() == [box]


def test_detections_are_read_best_first(saved):
    found = read_detections(saved(f"{FIRST[:-1]} 0.25\n{SECOND[:-1]} 0.75\n"))
    assert (found.boxes.tolist(), found.names, found.scores.tolist()) == (BOXES[::-1], NAMES[::-1], [0.75, 0.25])


def test_detections_need_scores(saved):
    with pytest.raises(InputError, match="row 1: the last field is not a score"):
        read_detections(saved(CLEAN))


@pytest.mark.parametrize(
    "row",
    [
        "#DIV/0! 2 3 4 5 6 0 chair",
        "#REF!,#REF!,#REF!,#REF!,#REF!,#REF!,#REF!,#REF!",
        "#N/A;2,5;3;4;5;6;0;chair",
        "#NAME?\t2\t3\t4\t5\t6\t0\tchair",
        "#WERT! 2 3 4 5 6 0 chair",
        "#¡DIV/0! 2 3 4 5 6 0 chair",
        "######## 2 3 4 5 6 0 chair",
        "#VALUE!,,,,,,,chair",
        "#REF!",
        "Err:502 Err:502 Err:502 4 5 6 0 chair",
        "1 2 3 4 5 6 #NUM! chair",
        "1 2 3 4 5 6 0 #N/A",
    ],
)
@pytest.mark.parametrize(("before", "number"), [("", 1), (FIRST, 2)])
def test_a_spreadsheets_error_is_no_comment(saved, row, before, number):
    with pytest.raises(InputError, match=rf"room\.txt, row {number}: .* is a spreadsheet's error"):
        read_labels(saved(f"{before}{row}\n{SECOND}"))


@pytest.mark.parametrize(
    "comment", ["#1 2 3 4 5 6 0 chair", "## 1 2 3 4 5 6 0 chair", "########", "#TODO! add 2 lamps", "# was #REF! once"]
)
def test_comments_like_such_errors_stay_comments(saved, comment):
    assert read_labels(saved(f"{comment}\n{CLEAN}"))[1] == NAMES


@pytest.mark.parametrize("yaw", ["pi/2", "-pi", "π", "np.pi/2", "=PI()/2", "N/A", "n.a.", "None", "?", "-"])
@pytest.mark.parametrize("separator", [" ", ","])
def test_a_yaw_that_is_no_number_is_no_part_of_the_name(saved, yaw, separator):
    with pytest.raises(InputError, match=r"room\.txt, row 1: the yaw is not a plain number"):
        read_labels(saved(f"1 2 3 4 5 6 {yaw} door".replace(" ", separator)))


def test_any_word_for_the_yaw_is_noticed_among_rows_that_have_one(saved):
    with pytest.raises(InputError, match=r"room\.txt, row 3: .*'north' in its place"):
        read_labels(saved(CLEAN + "1 2 3 4 5 6 north door"))
    assert read_labels(saved("1 2 3 4 5 6 north door\n9 2 3 4 5 6 pine tree"))[1] == ["north door", "pine tree"]


def test_boxes_of_one_class_that_coincide_count_once(saved):
    again = "1.501 -2 0.25 0.75 0.5 1 2.07 Chair\n"
    with pytest.warns(UserWarning, match=r"3 boxes duplicate an earlier one, and count once: .*room\.txt, row 3"):
        boxes, names = read_labels(saved(CLEAN * 2 + again))
    assert (boxes.tolist(), names) == (BOXES, NAMES)


@pytest.mark.filterwarnings("error")
def test_boxes_that_only_overlap_or_differ_in_class_are_kept(saved):
    stacked = "500000 5400000 0.4 0.5 0.5 0.8 0 chair\n500000 5400000 0.5 0.5 0.5 0.8 0 chair\n"
    assert len(read_labels(saved(FIRST + FIRST.replace("chair", "stool") + stacked))[1]) == 4
