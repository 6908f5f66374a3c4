import pytest

from davnet import InputError
from davnet.data.layouts.kitti import KittiObjects

ROW = "Car 0 0 0 100 100 200 200 1.5 1.6 3.9 0 1.7 20 0\n"


@pytest.mark.parametrize("title", ["Labels", "Frame 12", "Drive 3 frame 12"])
def test_a_title_is_skipped(tmp_path, title):
    (tmp_path / "a.txt").write_text(f"{title}\n{ROW}")
    assert KittiObjects.from_file(tmp_path / "a.txt").names.tolist() == ["Car"]


def test_a_first_row_that_is_cut_short_is_no_title(tmp_path):
    (tmp_path / "a.txt").write_text(f"Car 0 0\n{ROW}")
    with pytest.raises(InputError, match=r"a\.txt, row 1: the row has 3 fields"):
        KittiObjects.from_file(tmp_path / "a.txt")
