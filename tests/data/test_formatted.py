"""A scan format applies to every kind of data, and only once."""

import numpy as np
import pytest

import davnet
from davnet import ScanFormat, Scene
from davnet.data import as_scenes, read_dataset, read_points
from davnet.metrics.evaluation import scenes_for
from davnet.structures.scene import PointCloud
from tests.data.folders import varied, write, write_las_in_feet
from tests.tiny import tiny_model
from tests.training.runs import same_weights, train

OURS = varied(3)
FORMATS = [ScanFormat(unit="mm"), ScanFormat(unit="ft"), ScanFormat(up="y")]


def theirs(scan_format):
    back = np.linalg.inv(scan_format.box_matrix[:3, :3])
    return [Scene(each.scan @ back.T, scan_format.their_boxes(each.boxes), each.names, each.id) for each in OURS]


def assert_ours(scenes):
    for scene, expected in zip(scenes, OURS, strict=True):
        np.testing.assert_allclose(scene.boxes, expected.boxes, atol=1e-4)
        np.testing.assert_allclose(read_points(scene.scan).xyz, expected.scan, atol=1e-3)


@pytest.mark.parametrize("scan_format", FORMATS)
def test_scenes_are_converted_once_from_wherever_they_come(tmp_path, scan_format):
    read = read_dataset(write(tmp_path, theirs(scan_format)), "train", scan_format)
    detector = tiny_model().replace(scan_format=scan_format).build()
    for data in (
        theirs(scan_format),
        read_dataset(tmp_path),
        read,
        [Scene(each.scan, each.boxes, each.names) for each in read],
        [(each.scan, each.boxes, each.names) for each in read],
        [Scene(read_points(each.scan), each.boxes, each.names) for each in read],
    ):
        assert_ours(as_scenes(as_scenes(data, "train", scan_format), "train", scan_format))
        assert_ours(scenes_for(detector, data, "val"))
    assert_ours(scenes_for(detector, OURS, "val"))


def test_sizes_settle_whether_millimetres_were_converted_already():
    mm = FORMATS[0]
    assert_ours(as_scenes([Scene(PointCloud(each.scan), each.boxes) for each in theirs(mm)], "train", mm))
    with pytest.warns(UserWarning, match="in metres with z up already"):
        assert_ours(as_scenes(OURS, "train", mm))


def test_scenes_in_another_unit_train_the_same_model(tmp_path):
    turned = ScanFormat(up="-y")
    detector = train(tmp_path / "a", data=theirs(turned), scan_format=turned, steps=1)
    assert same_weights(detector, train(tmp_path / "b", data=OURS, steps=1))


def test_naming_the_columns_keeps_the_models_unit(tmp_path):
    detector = tiny_model().replace(scan_format=FORMATS[1]).build()
    assert_ours(scenes_for(detector, write(tmp_path, theirs(FORMATS[1])), "val", ScanFormat(columns="x,y,z")))


def test_a_headers_unit_holds_for_its_labels_unless_another_is_stated(tmp_path):
    feet = theirs(FORMATS[1])
    write_las_in_feet(write(tmp_path, [*feet[:2], OURS[2]]), feet[:2])
    tiny_model().build().save(tmp_path / "model.safetensors")
    detector = davnet.load(tmp_path / "model.safetensors")
    assert_ours(read_dataset(tmp_path))
    assert_ours(read_dataset(tmp_path, "val", detector.config.scan_format))
    assert_ours(scenes_for(detector, tmp_path, "val", ScanFormat(up="z")))
    for scene, *_ in (
        read_dataset(tmp_path, "val", ScanFormat(unit="m")),
        scenes_for(detector, tmp_path, "val", ScanFormat(unit="m")),
    ):
        np.testing.assert_allclose(scene.boxes, feet[0].boxes, atol=1e-4)
        np.testing.assert_allclose(read_points(scene.scan).xyz, feet[0].scan, atol=1e-3)


def test_a_stated_unit_overrules_a_header_however_many_fields_are_given(tmp_path):
    feet, stated = theirs(FORMATS[1]), ScanFormat(unit="m", up="z", columns="x,y,z")
    write_las_in_feet(data := write(tmp_path / "data", feet), feet)
    for scene, *_ in (read_dataset(data, "val", stated), scenes_for(tiny_model().build(), data, "val", stated)):
        np.testing.assert_allclose(scene.boxes, feet[0].boxes, atol=1e-4)
        np.testing.assert_allclose(read_points(scene.scan).xyz, feet[0].scan, atol=1e-3)


def test_a_models_format_can_be_passed_on_and_stays_a_default(tmp_path):
    stored = tiny_model().replace(scan_format=FORMATS[0]).scan_format
    data = write(tmp_path / "mm", theirs(FORMATS[0]))
    assert_ours(scenes_for(tiny_model().build(), data, "val", stored))
    assert_ours(read_dataset(data, "val", stored.overridden(columns="xyz")))
    assert davnet.show(data / "points/s0.npy", scan_format=stored).content.cloud.xyz.max() == pytest.approx(3, abs=0.2)
    write_las_in_feet(data := write(tmp_path / "ft", feet := theirs(FORMATS[1])), feet)
    assert_ours(read_dataset(data, "val", stored))
