import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import davnet
from davnet.data import read_detections


@pytest.fixture
def scan(data_folder):
    return data_folder / "points" / "val000000.npy"


def test_the_rows_are_what_python_predicts(davnet_command, model_file, scan):
    expected = davnet.load(model_file).predict(scan)
    text = davnet_command("predict", model_file, scan, "--out", "found")
    rows = [row.split() for row in Path("found/val000000.txt").read_text().splitlines()]
    assert f"{len(expected)} objects" in text
    assert [row[7] for row in rows] == expected.names != []
    np.testing.assert_allclose(np.array([row[:7] for row in rows], float), expected.boxes, atol=1e-6)
    np.testing.assert_allclose([float(row[8]) for row in rows], expected.scores, rtol=1e-6)


def test_a_second_run_with_a_higher_least_score_replaces_the_first(davnet_command, model_file, scan):
    davnet_command("predict", model_file, scan, "--out", ".")
    scores = read_detections("val000000.txt").scores
    davnet_command("predict", model_file, scan, "--out", ".", "--min-score", scores[:2].mean())
    assert read_detections("val000000.txt").scores.tolist() == [scores[0]]


def test_a_scan_without_points_gives_an_empty_file(davnet_command, model_file):
    np.save("empty.npy", np.empty((0, 3)))
    davnet_command("predict", model_file, "empty.npy", "--out", ".")
    assert Path("empty.txt").read_text() == ""


def test_a_bad_scan_is_named_and_the_others_are_still_done(davnet_command, model_file, scan):
    Path("broken.ply").write_text("ply")
    text = davnet_command("predict", model_file, "broken.ply", "absent.npy", scan, "--out", "found", fails=True)
    assert all(part in text for part in ("broken.ply: cannot be read", "absent.npy: no such file", "2 of 3 scans"))
    assert [path.name for path in Path("found").iterdir()] == ["val000000.txt"]


@pytest.mark.parametrize("name", ["chair", "3", "shelf 2"])
def test_labels_are_never_overwritten(davnet_command, model_file, scan, name):
    davnet.data.write_labels("val000000.txt", np.ones((1, 7)), [name])
    assert "choose another --out" in davnet_command("predict", model_file, scan, "--out", ".", fails=True)
    assert davnet.data.read_labels("val000000.txt")[1] == [name]


def test_two_scans_of_one_name_are_refused(davnet_command, model_file, scan):
    twin = shutil.copy(scan, ".")
    assert "would both be written" in davnet_command("predict", model_file, scan, twin, "--out", ".", fails=True)


def test_a_file_that_is_no_model_is_named(davnet_command, model_file, scan):
    text = davnet_command("predict", model_file.with_name("checkpoint.pt"), scan, "--out", ".", fails=True)
    assert "checkpoint.pt: cannot be read as a davnet model" in text


def test_a_folder_gives_json_with_each_boxs_uncertainty(davnet_command, model_file, data_folder, scan):
    davnet_command("predict", model_file, data_folder, "--out", "found", "--format", "json")
    assert len(list(Path("found").iterdir())) == 5
    saved, expected = read_detections("found/val000000.json"), davnet.load(model_file).predict(scan)
    assert (saved.boxes.tolist(), saved.uncertainty.tolist()) == (
        expected.boxes.tolist(),
        expected.uncertainty.tolist(),
    )
    assert "mAP" in davnet_command("eval", "--predictions", "found", "--data", data_folder)


def test_labelcloud_files_can_be_trained_on_and_their_corrections_are_kept(davnet_command, model_file, scan):
    Path("new/pointclouds").mkdir(parents=True)
    shutil.copy(scan, "new/pointclouds/a.npy")
    command = "predict", model_file, "new", "--out", "new/labels", "--format", "labelcloud", "--min-score", 0.1
    davnet_command(*command)
    expected = davnet.load(model_file).predict(scan).above(0.1)
    boxes, names = davnet.data.read_labels("new/labels/a.json")
    assert names == expected.names != []
    np.testing.assert_allclose(boxes, expected.boxes, atol=1e-9)

    corrected = Path("new/labels/a.json").read_text().replace("chair", "stool")
    Path("new/labels/a.json").write_text(corrected)
    assert "kept" in davnet_command(*command)
    assert Path("new/labels/a.json").read_text() == corrected
    assert "stool" in davnet.data.read_dataset("new")[0].names


def test_nor_is_the_empty_label_of_a_scan_without_objects(davnet_command, model_file, scan):
    davnet.data.write_labels("labels/val000000.txt", np.empty((0, 7)), [])
    assert "choose another --out" in davnet_command("predict", model_file, scan, "--out", "labels", fails=True)


def test_a_text_scan_is_never_overwritten_by_its_result(davnet_command, model_file):
    Path("scan.txt").write_text("")
    assert "choose another --out" in davnet_command("predict", model_file, "scan.txt", "--out", ".", fails=True)


def test_a_scan_in_millimetres_names_the_unit_and_its_option(davnet_command, model_file, scan):
    np.save("mm.npy", 1000 * np.load(scan))
    assert "millimetres, pass --unit mm" in davnet_command("predict", model_file, "mm.npy", "--out", ".", fails=True)
    davnet_command("predict", model_file, "mm.npy", "--out", ".", "--unit", "mm")
    expected = davnet.load(model_file).predict(scan).boxes * ([1000] * 6 + [1])
    np.testing.assert_allclose(read_detections("mm.txt").boxes, expected, atol=0.01)


@pytest.mark.parametrize("out", ["set/labels", "annotations", "other-name"])
@pytest.mark.parametrize("text", ["", "0 0 0 1 1 1 0 chair 0.9\n"], ids=["no objects", "corrected detections"])
def test_nor_are_labels_in_a_linked_folder(davnet_command, model_file, scan, out, text):
    Path("set/points").mkdir(parents=True)
    shutil.copy(scan, "set/points/a.npy")
    Path("annotations").mkdir()
    Path("annotations/a.txt").write_text(text)
    for link in ("set/labels", "other-name"):
        Path(link).symlink_to(Path("annotations").absolute())
    for format in ("rows", "json"):
        command = "predict", model_file, "set", "--out", out, "--format", format
        assert "choose another --out" in davnet_command(*command, fails=True)
    assert {path.name: path.read_text() for path in Path("annotations").iterdir()} == {"a.txt": text}


def test_any_failure_on_one_scan_leaves_the_others_to_be_done(davnet_command, model_file, scan, monkeypatch):
    predict = davnet.Detector.predict

    def fail_on_one(self, path, **options):
        if path.name == "huge.npy":
            raise RuntimeError("out of memory")
        return predict(self, path, **options)

    monkeypatch.setattr(davnet.Detector, "predict", fail_on_one)
    text = davnet_command("predict", model_file, "huge.npy", scan, "--out", "found", fails=True)
    assert "error: huge.npy: RuntimeError: out of memory" in text
    assert len(read_detections("found/val000000.txt"))


def test_only_the_options_that_were_given_count_as_stated(davnet_command, model_file, scan, monkeypatch):
    calls, predict = [], davnet.Detector.predict
    monkeypatch.setattr(davnet.Detector, "predict", lambda *args, **given: calls.append(given) or predict(*args))
    davnet_command("predict", model_file, scan, "--out", "found", "--up", "Z")
    assert calls == [{"tile": True, "up": "z"}]


@pytest.mark.parametrize("format", ["rows", "json", "labelcloud"])
def test_a_latin_1_name_is_printed_and_kept(davnet_command, model_file, scan, format):
    name = os.fsdecode(b"T\xfcr")
    shutil.copy(scan, f"{name}.npy")
    assert "objects" in davnet_command("predict", model_file, ".", "--out", "found", "--format", format)
    assert len(list(Path("found").glob(f"{name}.*"))) == 1


def test_a_tilde_is_the_home_folder_in_every_path(davnet_command, model_file, scan, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    home.mkdir()
    shutil.copy(scan, home)
    shutil.copy(model_file, home)
    davnet_command("predict", "~/model.safetensors", "~", "--out=~/found")
    assert list(tmp_path.iterdir()) == [home]
    assert (home / "found/val000000.txt").exists()


def test_rows_are_not_written_among_a_data_sets_scans(davnet_command, model_file, data_folder):
    before = sorted((data_folder / "points").iterdir())
    text = davnet_command("predict", model_file, data_folder, "--out", data_folder / "points", fails=True)
    assert "holds a data set's scans" in text
    assert sorted((data_folder / "points").iterdir()) == before
