"""A user's callbacks and loggers, and the built-in callbacks."""

import copy
import csv
import math

import numpy as np
import pytest
import torch
from lightning_fabric.loggers import CSVLogger, Logger, TensorBoardLogger

import davnet
from davnet import Callback, EarlyStopping, InputError, KeepBest
from davnet.metrics import Metric
from davnet.training.checkpoint import Checkpoint
from tests.training.runs import VAL, At, crash, logged, same_weights, train


class Recorder(Callback):
    def __init__(self):
        self.events, self.total = [], torch.zeros(())

    def on_start(self, state):
        self.events.append(f"start {state.step}")

    def on_step_end(self, state):
        self.events.append(f"step {state.step}/{state.total_steps}")
        self.total = self.total + state.loss

    def on_validation_end(self, state):
        self.events.append(f"val {state.step} {next(iter(state.scores))}")

    def on_end(self, state):
        self.events.append(f"end {(state.out / 'report.html').exists()}")

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


class Script(Callback):
    """Gives `Scripted` the score for each step."""

    score = 0.0

    def __init__(self, *scores):
        self.scores, self.detectors = scores, {}

    def on_step_end(self, state):
        Script.score, self.detectors[state.step] = self.scores[state.step - 1], copy.deepcopy(state.detector)


class Scripted(Metric):
    def score(self, scenes, detections):
        return {"quality": Script.score, "error": -Script.score}


def scripted(out, script, *callbacks, **options):
    options |= {"steps": len(script.scores), "val": VAL, "val_every": 1, "metric": Scripted()}
    return train(out, callbacks=[script, *callbacks], **options)


def test_hooks_run_in_order_see_the_logged_loss_and_change_nothing(tmp_path):
    detector = train(tmp_path / "watched", val=VAL, val_every=2, callbacks=[recorder := Recorder()])
    steps = [f"step {step}/4" for step in range(1, 5)]
    assert recorder.events == ["start 0", *steps[:2], "val 2 mAP@0.25", *steps[2:], "val 4 mAP@0.25", "end True"]
    assert recorder.total.item() == pytest.approx(2 * sum(row.get("loss", 0) for row in logged(tmp_path / "watched")))
    assert same_weights(detector, train(tmp_path / "plain"))


def test_a_callback_resumes_with_its_state_and_misses_no_validation(tmp_path):
    class CrashInValidation(Callback):
        on_validation_end = staticmethod(crash)

    options = {"val": VAL, "val_every": 3, "resume": True}
    train(tmp_path / "unbroken", callbacks=[unbroken := Recorder()], **options)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "run", callbacks=[CrashInValidation(), Recorder()], **options)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "run", callbacks=[second := Recorder(), At(4, crash)], **options)
    train(tmp_path / "run", callbacks=[third := Recorder()], **options)
    assert second.events == ["start 3", "val 3 mAP@0.25", "step 4/4"]
    assert third.events == ["start 3", "step 4/4", "val 4 mAP@0.25", "end True"]
    assert third.total == unbroken.total
    with pytest.warns(UserWarning, match="resumes without its callbacks Recorder"):
        train(tmp_path / "run", **options)
    assert Checkpoint.load(tmp_path / "run/checkpoint.pt").callbacks == {"Recorder": {"total": third.total}}


def test_a_stop_writes_the_model_and_log_and_the_run_can_go_on(tmp_path):
    stopped = train(tmp_path / "run", callbacks=[At(2, davnet.TrainingState.request_stop)])
    assert [row["step"] for row in logged(tmp_path / "run")] == [2]
    assert same_weights(davnet.load(tmp_path / "run/model.safetensors"), stopped)
    assert same_weights(train(tmp_path / "run", resume=True), train(tmp_path / "unbroken"))


def test_a_part_that_is_frozen_stays_put_despite_weight_decay_and_learns_once_thawed(tmp_path):
    weights = []

    class Freeze(Callback):
        def on_start(self, state):
            state.detector.voting.requires_grad_(False)

        def on_step_end(self, state):
            state.detector.voting.requires_grad_(state.step == 2)
            weights.append(state.detector.voting.output.weight.detach().clone())

    train(tmp_path, callbacks=[Freeze()], overrides={"schedule.weight_decay": 0.1})
    assert [torch.equal(*weights[i : i + 2]) for i in range(3)] == [True, False, True]


def test_a_changed_learning_rate_scales_the_rest_of_the_schedule_also_after_a_resume(tmp_path):
    rates = []

    def halve(state):
        state.optimisers["adam"].param_groups[0]["lr"] /= 2
        state.request_stop()

    train(tmp_path, callbacks=[At(2, halve)])
    train(
        tmp_path, resume=True, callbacks=[At(4, lambda it: rates.append(it.optimisers["adam"].param_groups[0]["lr"]))]
    )
    assert rates == [pytest.approx(logged(tmp_path)[-1]["learning_rate"] / 2)]


@pytest.mark.parametrize("value", [np.float64(1), lambda: 1], ids=["numpy", "function"])
def test_state_that_could_not_be_loaded_is_refused_before_the_first_step(tmp_path, value):
    recorder = Recorder()
    recorder.total = value
    with pytest.raises(InputError, match="state_dict of a callback"):
        train(tmp_path, callbacks=[recorder])
    assert not recorder.events


@pytest.mark.parametrize("watched", [{}, {"monitor": "error", "mode": "min"}], ids=["first", "lowest"])
def test_early_stopping_counts_from_the_best_whose_model_is_kept(tmp_path, watched):
    script = Script(math.nan, 1, 3, 3, 2, 9, 9)
    last = scripted(tmp_path, script, KeepBest(**watched), EarlyStopping(2, **watched))
    assert same_weights(last, script.detectors[5])
    assert same_weights(davnet.load(tmp_path / "best.safetensors"), script.detectors[3])
    assert [row["step"] for row in logged(tmp_path) if "quality" in row] == [1, 2, 3, 4, 5]


def test_a_stopped_run_stays_stopped_unless_it_gets_more_patience(tmp_path):
    script = Script(5, 5.5, 4, 3, 2)
    for patience, end in ((1, 2), (1, 2), (3, 4)):
        scripted(tmp_path, script, best := KeepBest(), EarlyStopping(patience, min_delta=1), resume=True)
        assert (Checkpoint.load(tmp_path / "checkpoint.pt").step, best.best_step) == (end, 2)


def test_the_best_outlasts_a_resume_that_names_the_same_score_and_another_score_starts_afresh(tmp_path):
    script = Script(9, 1, 1, 1, 1)
    scripted(tmp_path, script, KeepBest(), EarlyStopping(1))
    scripted(tmp_path, script, same := KeepBest(monitor="quality"), EarlyStopping(2), resume=True)
    with pytest.warns(UserWarning, match="tracked the max of 'quality'"):
        scripted(tmp_path, script, other := KeepBest(monitor="error"), EarlyStopping(3), resume=True)
    assert (same.best_step, other.best_step) == (1, 4)


def test_a_callback_that_served_one_run_starts_afresh_in_the_next(tmp_path):
    best = KeepBest()
    for name, score in (("first", 9), ("second", 1)):
        scripted(tmp_path / name, Script(score), best)
    assert (tmp_path / "second/best.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"callbacks": [Recorder]}, "instances of subclasses of davnet.Callback"),
        ({"callbacks": Recorder()}, "must be a list"),
        ({"loggers": ["csv"]}, "Fabric's loggers"),
        ({"metric": len}, "davnet.metrics.Metric"),
        ({"val_every": 0}, "at least 1"),
        ({"val_every": 2}, "val_every needs val scenes"),
        ({"callbacks": [EarlyStopping()]}, "EarlyStopping needs val scenes"),
        ({"callbacks": [KeepBest(monitor="mAP")], "val": VAL}, "no score 'mAP'.*mAP@0.25, mAP@0.5"),
    ],
)
def test_what_cannot_work_is_named(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(tmp_path, **options)


class Memory(Logger):
    name, version = "memory", 0

    def __init__(self):
        self.rows, self.settings, self.status = [], None, None

    def log_metrics(self, metrics, step=None):
        self.rows.append({"step": step, **metrics})

    def log_hyperparams(self, params):
        self.settings = params

    def finalize(self, status):
        self.status = status


def test_loggers_get_what_the_runs_own_log_does_and_how_it_ended(tmp_path):
    options = {"val": VAL, "val_every": 2, "resume": True}
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "run", loggers=[first := Memory()], callbacks=[At(3, crash)], **options)
    loggers = [second := Memory(), CSVLogger(tmp_path, "csv"), TensorBoardLogger(tmp_path, "board")]
    train(tmp_path / "run", loggers=loggers, **options)
    assert first.rows + second.rows == logged(tmp_path / "run")
    assert (first.status, second.status, second.settings["schedule"]["steps"]) == ("failed", "success", 4)
    rows = list(csv.DictReader((tmp_path / "csv/version_0/metrics.csv").read_text().splitlines()))
    assert float(rows[0]["loss"]) == second.rows[0]["loss"]
    assert any(b"mAP" in path.read_bytes() for path in (tmp_path / "board").rglob("*tfevents*"))
