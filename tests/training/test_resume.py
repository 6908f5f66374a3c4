import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from davnet import InputError, ScanFormat, Scene
from davnet.data.scans.crs import Units
from davnet.training.checkpoint import Checkpoint
from davnet.training.run_folder import RunFolder
from tests.tiny import tiny_recipe
from tests.training import killed_run
from tests.training.runs import UNMEASURED, files, logged, same_weights, scenes, train


@pytest.fixture
def finished(tmp_path):
    train(tmp_path)
    return tmp_path


def test_a_run_killed_while_saving_and_while_learning_ends_as_an_unbroken_one(tmp_path, pytestconfig):
    out = tmp_path / "killed"
    for moment, step, saved in (("saving", 20, 10), ("learning", 24, 20)):
        command = [sys.executable, "-m", "tests.training.killed_run", out, torch.get_num_threads(), moment, step]
        process = subprocess.run(list(map(str, command)), cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert process.returncode == -signal.SIGKILL, process.stderr
        assert Checkpoint.load(out / "checkpoint.pt").step == saved
    with (out / "metrics.jsonl").open("a") as log:
        log.write('{"step": 30, "lo')  # A kill can also cut a line short.
    assert same_weights(killed_run.run(out), killed_run.run(tmp_path / "unbroken"))
    assert logged(out) == logged(tmp_path / "unbroken")
    assert not list(out.glob("*.partial"))


def test_a_run_killed_before_writing_its_model_writes_it_on_resuming(finished):
    model = finished / "model.safetensors"
    before = train(finished, resume=True)
    model.unlink()
    assert same_weights(train(finished, resume=True), before)
    assert model.exists()


def test_changed_settings_are_all_listed_and_nothing_is_touched(finished):
    before = files(finished)
    with pytest.raises(InputError, match="cannot resume") as raised:
        train(finished, tiny_recipe(steps=8), seed=2, overrides={"model.head.clustering.radius": 0.5}, resume=True)
    assert {line.strip() for line in str(raised.value).splitlines()[1:]} == {
        "schedule.steps: 4 -> 8",
        "seed: 0 -> 2",
        "model.head.clustering.radius: 0.4 -> 0.5",
    }
    assert files(finished) == before


def test_changed_labels_are_noticed(finished):
    *data, last = scenes()
    with pytest.raises(InputError, match="data: 5 scenes with labels"):
        train(finished, data=[*data, Scene(last.scan, last.boxes * 1.01, last.names, last.id)], resume=True)


def test_a_second_run_does_not_overwrite_the_first(finished):
    before = files(finished)
    with pytest.raises(InputError, match=r"already holds a run.*--resume"):
        train(finished, seed=1)
    assert files(finished) == before


@pytest.mark.parametrize("resume", [False, True])
def test_a_model_whose_checkpoint_was_deleted_is_not_overwritten(finished, resume):
    (finished / "checkpoint.pt").unlink()
    before = files(finished)
    with pytest.raises(InputError, match=r"model\.safetensors would be overwritten"):
        train(finished, resume=resume)
    assert files(finished) == before


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path).claimed(resume=False), pytest.raises(InputError, match="another run is training there"):
        train(tmp_path, resume=True)


def test_a_damaged_checkpoint_is_named_and_not_replaced(finished):
    (finished / "checkpoint.pt").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"checkpoint\.pt: cannot be read"):
        train(finished, resume=True)
    assert (finished / "checkpoint.pt").read_bytes() == b"damaged"


@pytest.mark.parametrize("given", [None, ScanFormat(unit="m")], ids=["the header's", "stated"])
def test_a_resumed_run_reads_the_unit_that_it_began_with(tmp_path, monkeypatch, given):
    monkeypatch.setattr("davnet.data.scans.headers.header_units", lambda _: Units("ft"))
    data = []
    for scene in scenes(2):
        np.save(path := tmp_path / f"{scene.id}.npy", scene.scan)
        data.append(Scene(path, scene.boxes, scene.names, scene.id))
    first = train(tmp_path / "run", data=data, scan_format=given)
    assert same_weights(train(tmp_path / "run", data=data, resume=True), first)
    with pytest.raises(InputError, match="unit: m -> cm"):
        train(tmp_path / "run", data=data, scan_format=ScanFormat(unit="cm"), resume=True)


def test_a_run_of_format_1_resumes_with_its_own_refiner_though_the_default_has_changed(tmp_path):
    earlier = tiny_recipe().replace({"model.refiner.offsets_from": "cluster"})
    train(tmp_path, earlier, overrides=UNMEASURED | {"model.preprocessing.scene_width": 9})
    today = tiny_recipe().replace({"model.preprocessing.scene_width": 9})
    assert train(tmp_path, today, resume=True).config.refiner == earlier.model.refiner != today.model.refiner
