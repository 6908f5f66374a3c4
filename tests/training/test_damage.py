"""Damaged checkpoints and logs, weights that are not finite, and full disks."""

import errno
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from davnet import InputError, Scene, TrainingDivergedError
from davnet.training.checkpoint import Checkpoint
from tests.tiny import tiny_model
from tests.training.runs import after_each_step, files, logged, same_weights, scenes, train

FORMAT_1 = Path(__file__).parents[1] / "stored/format-1-pointnet/checkpoint.pt"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return out, train(out, steps=22)


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken[0], tmp_path / "run")


def test_one_changed_bit_anywhere_in_a_checkpoint_is_found(finished):
    data = (path := finished / "checkpoint.pt").read_bytes()
    for place in [*range(0, len(data), len(data) // 50), *range(len(data) - 100, len(data))]:
        path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(InputError, match=r"checkpoint\.pt: .* it is damaged"):
            Checkpoint.load(path)


def test_damage_to_the_weights_of_format_1_is_found(tmp_path):
    data = FORMAT_1.read_bytes()
    weights = max(Checkpoint.load(FORMAT_1).weights.values(), key=torch.numel).numpy().tobytes()
    (tmp_path / "old.pt").write_bytes(data.replace(weights, bytes(len(weights))))
    with pytest.raises(InputError, match=r"old\.pt: .* it is damaged"):
        train(tmp_path / "run", init=tmp_path / "old.pt")


@pytest.mark.parametrize("part", ["weights", "optimisers"])
def test_a_checkpoint_that_holds_nan_is_neither_resumed_nor_started_from(finished, part):
    fields = torch.load(path := finished / "checkpoint.pt")
    tensors = fields["weights"] if part == "weights" else fields["optimisers"]["adam"]["state"][0]
    next(iter(tensors.values())).fill_(math.nan)
    torch.save(fields, path)
    before = files(finished)
    for out, options in ((finished, {"resume": True}), (finished.parent / "new", {"init": path})):
        with pytest.raises(InputError, match=r"checkpoint\.pt: 1 of its tensors are not finite"):
            train(out, steps=22, **options)
    assert files(finished) == before


def test_nor_is_a_detector_that_holds_nan(tmp_path):
    detector = tiny_model().build()
    next(detector.parameters()).data.fill_(math.nan)
    with pytest.raises(InputError, match="init: 1 of its tensors are not finite"):
        train(tmp_path, init=detector)


def test_a_checkpoint_whose_config_asks_for_huge_layers_is_refused(finished):
    stored = Checkpoint.load(path := finished / "checkpoint.pt")
    replace(stored, recipe=stored.recipe.replace({"model.voting.widths": (25_000, 25_000)})).save(path)
    with pytest.raises(InputError, match="far larger than the weights"):
        train(finished.parent / "new", "auto", init=path, steps=1)


def test_statistics_that_overflow_while_the_loss_is_finite_are_never_saved(tmp_path, monkeypatch):
    def spoil(runner, done):
        if done == 12:
            next(each for name, each in runner.detector.named_buffers() if "running_var" in name).fill_(math.inf)

    after_each_step(monkeypatch, spoil)
    with pytest.raises(TrainingDivergedError, match=r"step 13 cannot be saved.*running_var"):
        train(tmp_path, steps=13, checkpoint_seconds=0)
    assert Checkpoint.load(tmp_path / "checkpoint.pt").step == 10
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("rubbish", [b"\0" * 4096, b"\xff\xfe", b"[1]", b'{"step": "ten"}', b'{"loss": 1}'])
def test_a_damaged_log_does_not_stop_a_resume(finished, unbroken, rubbish):
    _, second, third = (finished / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (finished / "metrics.jsonl").write_bytes(rubbish + b"\n" + second + b"\0\0\0" + third + b"\0\0\0")
    with pytest.warns(UserWarning, match="1 damaged rows"):
        train(finished, steps=22, resume=True)
    assert logged(finished) == logged(unbroken[0])[1:]


@pytest.mark.parametrize("name", ["tfevents", "metrics.jsonl", "checkpoint.pt"])
def test_a_full_disk_ends_the_run_naming_the_file_and_it_resumes(tmp_path, monkeypatch, unbroken, name):
    usual_open = Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        if name in path.name and mode != "rb":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return usual_open(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        after_each_step(patch, lambda _, done: done == 15 and patch.setattr(Path, "open", open_on_a_full_disk))
        with pytest.raises(OSError, match=rf"(?s)No space left.*{name}.*continues from step 10"):
            train(tmp_path, steps=22, checkpoint_seconds=0)
    assert same_weights(train(tmp_path, steps=22, resume=True), unbroken[1])
    assert logged(tmp_path) == logged(unbroken[0])


def test_a_fault_that_only_scoring_meets_stops_the_run_before_its_first_step(tmp_path, monkeypatch):
    monkeypatch.setattr("davnet.Detector.decode", lambda *_: 1 / 0)
    after_each_step(monkeypatch, lambda *_: pytest.fail("it took a step"))
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, val=scenes(1))


def test_so_does_a_val_scan_in_another_unit(tmp_path, monkeypatch):
    *val, last = scenes(8)[5:]
    after_each_step(monkeypatch, lambda *_: pytest.fail("it took a step"))
    with pytest.raises(InputError, match="--unit mm"):
        train(tmp_path, val=[*val, Scene(1000 * last.scan, last.boxes, last.names)])
