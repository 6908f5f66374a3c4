"""A user's optimiser, learning-rate schedule, metric and batch norm, through training, resuming and loading."""

import json

import pytest
import rich
import torch
from torch import nn

import davnet
from davnet import InputError
from davnet.metrics import IndoorMetric, KittiMetric, Metric
from davnet.recipes import AdamWConfig, Decay, MuonConfig, OptimiserConfig, Recipe, Schedule
from davnet.training.checkpoint import Checkpoint
from davnet.training.optimisation import NormMomentum, restore_optimiser, set_learning_rate
from tests.tiny import tiny_model, tiny_recipe
from tests.training.runs import VAL, At, crash, logged, same_weights, scenes, train


class CountingSGD(torch.optim.SGD):
    def step(self):
        super().step()
        for state in self.state.values():
            state["count"] = state.get("count", 0) + 1  # Not a tensor.


class SGDConfig(OptimiserConfig):
    backbone_scale: float = 1

    def build(self, detector, settings):
        rest = [each for name, each in detector.named_parameters() if not name.startswith("backbone.")]
        slow = {"params": detector.backbone.parameters(), "lr": self.backbone_scale * settings.learning_rate}
        return CountingSGD([slow, {"params": rest}], settings.learning_rate, momentum=0.5)

    def set_momentum(self, optimisers, momentum):
        optimisers["main"].param_groups[1]["momentum"] = momentum


class Linear(Decay):
    end: float = 0

    def factor(self, epoch, epochs):
        return 1 - (1 - self.end) * epoch / epochs

    def momentum(self, epoch, epochs):
        return 0.7


class Count(Metric):
    times: int = 1

    def score(self, scenes, detections):
        return {"labelled": self.times * sum(len(scene.boxes) for scene in scenes), "found": len(detections[0])}


def test_own_members_are_used_stored_resumed_and_loaded(tmp_path):
    changes = {"schedule.optimiser": SGDConfig(backbone_scale=0.1), "schedule.decay": Linear(end=0.2)}
    tiny_recipe().replace(changes, metric=Count(times=3)).to_file(tmp_path / "mine.yaml")
    recipe, options = Recipe.from_file(tmp_path / "mine.yaml"), {"val": VAL, "val_every": 2}
    unbroken = train(tmp_path / "unbroken", recipe, **options)
    with pytest.raises(ZeroDivisionError):
        train(out := tmp_path / "run", recipe, callbacks=[At(3, crash)], **options)
    with pytest.raises(InputError, match=r"schedule\.optimiser\.type: .*SGDConfig -> AdamWConfig"):
        train(out, resume=True, **options)
    train(out, Recipe.from_file(out / "recipe.json"), resume=True, **options)

    assert same_weights(davnet.load(out / "model.safetensors"), unbroken)
    state = Checkpoint.load(out / "checkpoint.pt").optimisers["main"]
    assert [group["lr"] for group in state["param_groups"]] == pytest.approx([0.0004, 0.004])
    assert ([group["momentum"] for group in state["param_groups"]], state["state"][0]["count"]) == ([0.5, 0.7], 4)
    assert [row["labelled"] for row in logged(out) if "loss" not in row] == [6, 6]
    assert (
        json.loads((out / "scores.json").read_text()) == davnet.evaluate(unbroken, VAL, metric=recipe.metric).as_dict()
    )


def test_an_optimiser_config_that_builds_something_else_is_named(tmp_path):
    class Forgetful(OptimiserConfig):
        def build(self, detector, settings):
            pass

    with pytest.raises(InputError, match=r"Forgetful\.build must return a torch optimiser"):
        train(tmp_path, overrides={"schedule.optimiser": Forgetful()})


def test_adam_gets_both_betas_and_muon_its_multiple(tmp_path):
    train(tmp_path, overrides={"schedule.optimiser": MuonConfig(lr_scale=3, beta2=0.8), "schedule.decay": Linear()})
    adam, muon = (each["param_groups"][0] for each in Checkpoint.load(tmp_path / "checkpoint.pt").optimisers.values())
    assert (adam["betas"], adam["lr"], muon["lr"]) == ((0.7, 0.8), pytest.approx(0.0025), pytest.approx(0.0075))


def test_the_optimiser_settings_of_earlier_files_are_read():
    assert Schedule.model_validate({"muon": 3, "beta2": 0.9}).optimiser == MuonConfig(lr_scale=3, beta2=0.9)
    assert Schedule.model_validate({"muon": None, "beta2": 0.99}).optimiser == AdamWConfig(beta2=0.99)


def test_an_earlier_checkpoints_rate_is_not_taken_for_a_multiple():
    stored, fresh = (torch.optim.SGD(nn.Linear(1, 1).parameters(), lr) for lr in (0.003, 2))
    restore_optimiser(fresh, stored.state_dict())
    set_learning_rate(fresh, 0.25, base_rate=1)
    assert fresh.param_groups[0]["lr"] == 0.5


def test_a_norm_with_its_own_momentum_keeps_it_even_if_the_schedule_passes_through_it():
    norms = nn.Sequential(
        nn.BatchNorm1d(1), nn.SyncBatchNorm(1), *(nn.BatchNorm1d(1, momentum=m) for m in (0.25, None))
    )
    schedule = NormMomentum(norms)
    for momentum in (0.5, 0.25, 0.125):
        schedule.set(momentum)
    assert [norm.momentum for norm in norms] == [0.125, 0.125, 0.25, None]


@pytest.mark.parametrize(("halving", "usual"), [(None, 0.1), (90, 0.25)])
def test_training_leaves_such_a_norm_alone(tmp_path, halving, usual):
    class SetMomentum(davnet.Callback):
        def on_start(self, state):
            state.detector.voting.mlp[0].norm.momentum = 0.01

    detector = train(tmp_path, callbacks=[SetMomentum()], overrides={"schedule.halve_norm_momentum_every": halving})
    assert detector.voting.mlp[0].norm.momentum == 0.01
    assert detector.backbone.stages[0].pooling.mlp[0].norm.momentum == usual


def test_evaluate_takes_any_member(capsys):
    detector = tiny_model().build()
    rich.print(davnet.evaluate(detector, scenes(2), metric=Count(times=111)))
    assert "444" in capsys.readouterr().out
    assert list(davnet.evaluate(detector, VAL, metric=IndoorMetric(thresholds=(0.1,))).headline()) == ["mAP@0.1"]
    with pytest.raises(InputError, match="KITTI's layout"):
        davnet.evaluate(detector, VAL, metric=KittiMetric())


@pytest.mark.parametrize(("result", "cause"), [(1.0, "must return a dict of numbers"), ({"loss": 1}, "called 'loss'")])
def test_a_result_that_cannot_be_logged_is_named(tmp_path, result, cause):
    class Odd(Metric):
        def score(self, scenes, detections):
            return result

    with pytest.raises(InputError, match=cause):
        train(tmp_path, steps=1, val=VAL, metric=Odd())
