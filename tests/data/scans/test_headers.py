import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList

import davnet
from davnet import Detections, InputError, ScanFormat, Scene
from davnet.data import read_points
from davnet.data.scans import format_of
from tests.data.scans.formats import XYZ

FT, US_FT = 0.3048, 1200 / 3937
GEOGCS = 'GEOGCS["NAD83",DATUM["NAD83",SPHEROID["GRS 1980",6378137,298.25]],UNIT["degree",0.0174532925199433]]'
IN_FEET = f'PROJCS["Oregon [ft]",{GEOGCS},PROJECTION["LCC"],UNIT["foot",0.3048]]'
IN_METRES = f'PROJCS["UTM",{GEOGCS},PROJECTION["TM"],UNIT["Meter",1.0]]'
HEIGHTS = 'VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["Foot_US",0.3048006096012192]]'
VERSION_2 = """COMPOUNDCRS["both",
    PROJCRS["Long Island",
        BASEGEOGCRS["NAD83",DATUM["NAD83",ELLIPSOID["GRS 1980",6378137,298.25,LENGTHUNIT["metre",1]]]],
        CONVERSION["zone",PARAMETER["Easting at false origin",300000,LENGTHUNIT["metre",1]]],
        CS[Cartesian,2],
        AXIS["easting (X)",east,LENGTHUNIT["US survey foot",0.304800609601219]],
        AXIS["northing (Y)",north,LENGTHUNIT["US survey foot",0.304800609601219]]],
    VERTCRS["NAVD88",VDATUM["NAVD88"],CS[vertical,1],AXIS["height (H)",up],LENGTHUNIT["metre",1]]]"""


def record(crs):
    if isinstance(crs, str):
        return laspy.VLR("LASF_Projection", 2112, record_data=crs.encode() + b"\0")
    rows = [(1, 1, 0, len(crs)), *((key, 0, 1, value) for key, value in crs.items())]
    return laspy.VLR("LASF_Projection", 34735, record_data=b"".join(struct.pack("<4H", *row) for row in rows))


def write(path, crs, xyz=XYZ, extended=False, step=0.001):
    data = laspy.create(point_format=1, file_version="1.4")
    data.header.scales, data.header.offsets = [step, step, 0.001], xyz[0].round()
    data.x, data.y, data.z = xyz.T
    if extended:
        data.evlrs = VLRList([laspy.VLR("other", 1, record_data=bytes(70_000)), record(crs)])
    else:
        data.vlrs.append(record(crs))
    data.write(path)
    return path


@pytest.mark.parametrize(("name", "extended"), [("a.las", False), ("a.las", True), ("a.laz", True)])
@pytest.mark.parametrize(
    ("crs", "across", "up"),
    [
        ({3076: 9002}, FT, FT),
        ({3072: 2263}, US_FT, US_FT),
        ({3072: 2992, 4096: 5103}, FT, FT),
        ({3072: 26910, 3076: 9003}, US_FT, US_FT),
        ({3072: 32610, 4099: 9002}, 1, FT),
        ({3072: 32610, 4096: 6360}, 1, US_FT),
        ({3072: 2263, 4096: 5703}, US_FT, 1),
        ({3072: 2263, 4096: 5703, 4099: 9003}, US_FT, US_FT),
        ({4099: 9003}, 1, US_FT),
        ({1024: 2, 2048: 4326}, 1, 1),  # Its coordinates cannot be degrees.
        (IN_FEET, FT, FT),
        (f'COMPD_CS["both",{IN_METRES},{HEIGHTS}]', 1, US_FT),
        (f"{IN_METRES},{HEIGHTS.replace('VERT_CS', 'VERTCS')}", 1, US_FT),
        (VERSION_2, US_FT, 1),
        ('LOCAL_CS["site",LOCAL_DATUM["none",0],UNIT["millimetre",0.001]]', 0.001, 0.001),
        ('PROJCS["bare",AUTHORITY["EPSG","2263"]]', US_FT, US_FT),
        ("]] no system at all [", 1, 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_headers_unit_is_used(tmp_path, name, extended, crs, across, up):
    path = write(tmp_path / name, crs, extended=extended)
    np.testing.assert_allclose(read_points(path).xyz, XYZ * [across, across, up], atol=1e-9)


@pytest.mark.parametrize(("crs", "metres"), [(IN_FEET, FT), ({3072: 5070}, 1), ({3072: 32767}, 0.01)])
def test_the_header_wins_over_the_usual_unit_and_a_named_unit_over_both(tmp_path, crs, metres):
    path, usual = write(tmp_path / "a.las", crs), ScanFormat(unit="cm")
    for scan in (path, Scene(path)):
        np.testing.assert_allclose(read_points(scan, format_of(scan, usual)).xyz, XYZ * metres, atol=1e-9)
        np.testing.assert_allclose(read_points(scan, format_of(scan, usual, unit="m")).xyz, XYZ, atol=1e-9)
    np.testing.assert_allclose(read_points(path, usual).xyz, XYZ / 100, atol=1e-9)


def test_feet_that_both_model_and_header_give_are_converted_once(tmp_path):
    path, stored = write(tmp_path / "a.las", IN_FEET), ScanFormat(unit="ft", up="z", columns=None)
    assert format_of(path, stored).model_dump() == {"unit": "ft", "up": "z", "columns": None}
    np.testing.assert_allclose(read_points(path, format_of(path, stored)).xyz, XYZ * FT, atol=1e-9)


def test_another_option_does_not_hide_the_header(tmp_path):
    cloud = read_points(write(tmp_path / "a.las", IN_FEET), ScanFormat().overridden(columns="xyz"))
    np.testing.assert_allclose(cloud.xyz, XYZ * FT, atol=1e-9)


def test_labels_and_results_have_their_heights_in_the_headers_unit(tmp_path):
    scan_format = format_of(write(tmp_path / "a.las", {3072: 32610, 4099: 9002}), ScanFormat())
    theirs, ours = np.array([[1, 2, 10, 4, 5, 20, 0.5]]), np.array([[1, 2, 3.048, 4, 5, 6.096, 0.5]])
    np.testing.assert_allclose(scan_format.our_boxes(theirs), ours)
    found = Detections.from_rows(ours, ["hut"], np.ones(1))
    np.testing.assert_allclose(scan_format.their_detections(found).boxes, theirs)


@pytest.mark.parametrize(
    ("crs", "xyz", "cause"),
    [
        ({1024: 2, 2048: 4326}, XYZ * [1e-5, 1e-5, 0] + [-123, 44, 0], "degrees"),
        (GEOGCS, XYZ * [1e-5, 1e-5, 0] + [-123, 44, 0], "degrees"),
        ({1024: 3}, XYZ / 10 + [4.1e6, 0.7e6, 4.82e6], "geocentric"),
        (IN_FEET.replace('"foot",0.3048', '"link",0.201168'), XYZ, "'link'"),
    ],
)
def test_a_header_that_cannot_be_converted_is_refused(tmp_path, crs, xyz, cause):
    path = write(tmp_path / "a.las", crs, xyz, step=1e-6)
    with pytest.raises(InputError, match=rf"a\.las: its header gives.*{cause}.*--unit"):
        read_points(path)
    assert len(read_points(path, ScanFormat(unit="m"))) == len(xyz)


def test_a_damaged_scan_does_not_keep_its_labels_from_being_read(tmp_path):
    (tmp_path / "a.las").write_bytes(b"LASF")
    usual = ScanFormat(unit="cm")
    assert format_of(tmp_path / "a.las", usual) == format_of(tmp_path / "missing.las", usual) == usual


@pytest.mark.parametrize(
    ("name", "metres"),
    [
        ("autzen_trim.laz", FT),
        ("autzen-bmx-2010.las", [1, 1, US_FT]),
        ("test1_4.las", US_FT),
        ("simple.las", 1),
        ("simple-laszip-compressor-version-1.2r0.laz", 1),
    ],
)
def test_real_surveys_are_read_in_their_headers_units(real_data, name, metres):
    path = real_data / "formats/las" / name
    stored = laspy.read(path, laz_backend=laspy.LazBackend.Lazrs).xyz
    np.testing.assert_allclose(read_points(path).xyz, stored * metres, rtol=1e-12)


def test_a_real_survey_in_degrees_is_refused(real_data):
    with pytest.raises(InputError, match=r"autzen-dd\.las.*degrees.*project"):
        read_points(real_data / "formats/las/autzen-dd.las")


def test_a_model_answers_in_the_headers_units(tmp_path, rooms):
    detector = davnet.load(Path(__file__).parents[2] / "stored/format-1-pointnet/model.safetensors")
    path = write(tmp_path / "a.las", {3072: 32610, 4099: 9002}, rooms[0].scan.xyz / [1, 1, FT])
    expected = detector.predict(Scene(laspy.read(path).xyz * [1, 1, FT]))
    assert len(expected)
    np.testing.assert_allclose(detector.predict(path).boxes * [1, 1, FT, 1, 1, FT, 1], expected.boxes, atol=1e-4)
