"""Runs in minutes, on a clock that only their steps and their scoring move."""

import os
import shutil
import signal
import time

import pytest
import torch

from davnet import InputError
from davnet.data.loading.batches import Batches
from davnet.recipes import Recipe
from davnet.training import run
from davnet.training.checkpoint import Checkpoint
from davnet.training.step import StepRunner
from tests.tiny import tiny_recipe
from tests.training.runs import after_each_step, logged, same_weights, scenes, train
from tests.training.test_step import batches


class Machine:
    """``load`` gives what a step takes, in seconds, at each time."""

    def __init__(self, monkeypatch, load, steps_a_scene=0):
        self.seconds, self.load, self.stop_at = 0.0, load, None
        monkeypatch.setattr(time, "monotonic", lambda: self.seconds)
        after_each_step(monkeypatch, self._stepped)
        detect = run.detect_scenes

        def detect_slowly(detector, some, **options):
            self.seconds += len(some) * steps_a_scene * self.load(self.seconds)
            return detect(detector, some, **options)

        monkeypatch.setattr(run, "detect_scenes", detect_slowly)

    def _stepped(self, runner, done):
        self.seconds += self.load(self.seconds)
        if done == self.stop_at:
            os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture
def no_learning(monkeypatch):
    monkeypatch.setattr(StepRunner, "step", lambda *_: {"term": torch.ones(())})
    batch = batches(tiny_recipe())[0]
    monkeypatch.setattr(Batches, "__getitem__", lambda *_: batch)


LOADS = {
    "steady": lambda _: 3,
    "busier": lambda at: 2 if at < 100 else 6,
    "quieter": lambda at: 9 if at < 100 else 2,
    "ten times busier near the end": lambda at: 2 if at < 500 else 20,
    "on and off": lambda at: 2 + 6 * (at // 45 % 2),
    "compiles first": lambda at: 200 if at == 0 else 3,
    "stalls": lambda at: 150 if 99 <= at < 101 else 3,
}


@pytest.mark.usefixtures("no_learning")
@pytest.mark.parametrize("load", LOADS)
def test_a_run_ends_on_time_with_its_schedule_completed(tmp_path, monkeypatch, load):
    machine = Machine(monkeypatch, LOADS[load])
    train(tmp_path, minutes=10)
    assert machine.seconds == pytest.approx(600, rel=0.05)
    schedule = Recipe.from_file(tmp_path / "recipe.json").schedule
    rates = [schedule.learning_rate_at(step) / schedule.learning_rate for step in range(schedule.steps)]
    assert logged(tmp_path)[-1]["step"] == schedule.steps
    assert max(rates) > 0.95
    assert rates[-1] < 0.02
    assert abs(torch.tensor(rates).diff()).max() < 0.15


@pytest.mark.usefixtures("no_learning")
def test_the_time_for_scoring_is_set_aside_and_follows_the_load(tmp_path, monkeypatch):
    machine = Machine(monkeypatch, lambda at: 2 if at < 200 else 6, steps_a_scene=1)
    train(tmp_path, minutes=10, val=scenes(20))
    assert machine.seconds == pytest.approx(600, rel=0.05)


@pytest.mark.usefixtures("no_learning")
def test_val_that_cannot_be_scored_in_time_is_named_at_the_start(tmp_path, monkeypatch):
    Machine(monkeypatch, lambda _: 1, steps_a_scene=5)
    with pytest.warns(UserWarning, match="longer than its 1 minutes.*scoring val will take about 60 s"):
        train(tmp_path, minutes=1, val=scenes(12))


def test_a_resumed_run_repeats_the_unbroken_one_under_the_same_load_or_the_same_plan(tmp_path, monkeypatch):
    machine = Machine(monkeypatch, lambda at: 1 if at < 12 else 4 if at < 40 else 2)
    unbroken = train(tmp_path / "unbroken", minutes=1)
    planned = Recipe.from_file(tmp_path / "unbroken/recipe.json")
    assert planned.schedule.plan[1][0] < 17 < planned.schedule.plan[-1][0]

    machine.seconds, machine.stop_at = 0, 17
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "same load", minutes=1)
    assert Checkpoint.load(tmp_path / "same load/checkpoint.pt").step == 17
    for name in ("same plan", "other load"):
        shutil.copytree(tmp_path / "same load", tmp_path / name)
    stopped, machine.stop_at = machine.seconds, None
    assert same_weights(train(tmp_path / "same load", minutes=1, resume=True), unbroken)

    machine.load = lambda _: 7
    with pytest.raises(InputError, match=r"schedule\.plan: the steps so far"):
        train(tmp_path / "same plan", planned.replace({"schedule.plan": planned.schedule.plan[1:]}), resume=True)
    assert same_weights(train(tmp_path / "same plan", planned, resume=True), unbroken)

    machine.seconds = 5000  # The time between two sittings does not count.
    other = train(tmp_path / "other load", Recipe.from_file(tmp_path / "other load/recipe.json"), resume=True)
    assert stopped + machine.seconds - 5000 == pytest.approx(60, rel=0.1)
    assert same_weights(train(tmp_path / "again", Recipe.from_file(tmp_path / "other load/recipe.json")), other)
