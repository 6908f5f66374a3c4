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
