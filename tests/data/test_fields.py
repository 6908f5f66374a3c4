import pytest

from davnet import InputError, ScanFormat
from davnet.data import read_points


@pytest.mark.parametrize(("unit", "metres"), [("mm", 0.001), ("ft", 0.3048), ("in", 0.0254)])
def test_a_unit_in_the_column_names_must_be_the_one_that_is_read(tmp_path, unit, metres):
    path = tmp_path / "scan.csv"
    path.write_text(f"x_{unit},y_{unit},z_{unit}\n1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match=f"--unit {unit}"):
        read_points(path, ScanFormat(unit="m"))
    assert read_points(path).xyz[0, 0] == pytest.approx(metres)
    assert read_points(path, ScanFormat(unit=unit)).xyz[0, 0] == pytest.approx(metres)
