"""Runs in other people's programs, and on their machines."""

import errno
import fcntl
import os
import random
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

import davnet
from davnet import InputError
from davnet.data import write_folder
from davnet.training import run_folder
from davnet.training.run_folder import RunFolder
from tests.training.runs import after_each_step, logged, same_weights, scenes, train


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return train(tmp_path_factory.mktemp("usual"))


def seed_all(seed):
    for reseed in (torch.manual_seed, np.random.seed, random.seed):
        reseed(seed)


def draw():
    return torch.rand(1).item(), np.random.rand(), random.random()  # noqa: NPY002


def test_the_callers_random_state_is_neither_changed_nor_used(tmp_path, monkeypatch):
    after_each_step(monkeypatch, lambda runner, _: next(runner.detector.parameters()).data.add_(sum(draw()) / 100))
    detectors = []
    for seed in (1, 2):
        seed_all(seed)
        expected = draw()
        seed_all(seed)
        detectors.append(train(tmp_path / str(seed)))
        assert draw() == expected
    assert same_weights(*detectors)


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting",
    [
        float64_by_default,
        torch.no_grad,
        torch.inference_mode,
        partial(torch.autocast, "cpu"),
        partial(torch.device, "meta"),
    ],
)
def test_nor_are_torchs_settings(tmp_path, usual, setting):
    def settings():
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        return torch.get_default_dtype(), torch.get_default_device(), modes

    with setting():
        before = settings()
        detector = train(tmp_path, val=scenes(1))
        assert settings() == before
    assert same_weights(detector, usual)


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.filterwarnings("ignore:the run took no step")
def test_a_run_that_took_no_step_can_be_started_again_with_other_settings(tmp_path, monkeypatch, usual, resume):
    with monkeypatch.context() as patch:
        after_each_step(patch, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(tmp_path, batch_size=4)
    assert same_weights(train(tmp_path, resume=resume), usual)
    assert [row["step"] for row in logged(tmp_path)] == [4]


def test_but_not_over_the_checkpoint_that_it_starts_from(tmp_path, monkeypatch):
    after_each_step(monkeypatch, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path)
    with pytest.raises(InputError, match=r"checkpoint\.pt is an input"):
        train(tmp_path, init=tmp_path / "checkpoint.pt")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    write_folder(home / "data", {"train": scenes(3)[:2], "val": scenes(3)[2:]})
    train("~/first", data="~/data", val="~/data", steps=1)
    for name in ("model.safetensors", "checkpoint.pt"):
        train(f"~/from-{name}", steps=1, init=f"~/first/{name}")
    davnet.show("~/data/points/val000000.npy", labels="~/data/labels/val000000.txt").save("~/view.html")
    assert list(tmp_path.iterdir()) == [home]
    assert (home / "from-checkpoint.pt/model.safetensors").exists()


def test_a_share_without_locks_trains_and_still_keeps_two_runs_apart(tmp_path, monkeypatch, usual):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with RunFolder(tmp_path).claimed(resume=False), monkeypatch.context() as patch:
        patch.setattr(run_folder, "_WAIT_SECONDS", 0)
        with pytest.raises(InputError, match="another run is training there"):
            train(tmp_path)
    assert same_weights(train(tmp_path), usual)
