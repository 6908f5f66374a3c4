"""What only a card can show: that replayed graphs compute what eager calls do."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric
from torch import nn

import davnet
from davnet.inference import pipeline
from davnet.training.step import Execution, StepRunner
from tests.skips import NO_GPU
from tests.tiny import tiny_recipe
from tests.training.runs import after_each_step, logged, scenes, train
from tests.training.test_step import RECIPES, batches, with_intensity

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_GPU),
    pytest.mark.filterwarnings("error:.*CUDA graph"),
]


def take_steps(recipe, detector, count=5, **execution):
    schedule = recipe.schedule.replace(steps=count, epochs=2, halve_norm_momentum_every=1)
    runner = StepRunner(detector, schedule, Fabric(accelerator="cuda", devices=1), Execution(**execution))
    data, values = batches(recipe, with_intensity(), static=True), []
    for step in range(count):
        torch.manual_seed(step)
        values.append(runner.step(data[step].pin_memory(), step))
    return runner, torch.stack([torch.stack(list(each.values())) for each in values]).cpu()


def assert_replays_as_eager(recipe, detector, **execution):
    """At a rate of almost 0, since otherwise the order of atomic additions soon changes which points are picked."""
    recipe = recipe.replace({"schedule.learning_rate": 1e-30})
    eager, expected = take_steps(recipe, copy.deepcopy(detector), cuda_graphs=False)
    replayed, found = take_steps(recipe, detector, **execution)
    assert replayed.replay
    torch.testing.assert_close(found[:, :-1], expected[:, :-1], rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(found[:, -1], expected[:, -1], rtol=0.05, atol=0)
    torch.testing.assert_close(detector.state_dict(), eager.detector.state_dict(), rtol=1e-3, atol=1e-4)
    for name, optimiser in eager.optimisers.items():
        theirs, ours = (
            torch.cat([next(v for v in state.values() if v.dim()).flatten() for state in each.state.values()])
            for each in (optimiser, replayed.optimisers[name])
        )
        assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize("name", RECIPES)
def test_replayed_steps_are_the_eager_ones_as_batches_and_momentum_change(name):
    recipe = RECIPES[name]()
    assert_replays_as_eager(recipe, recipe.model.build())


class Meddling(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, features):
        return self.change(features)


def meddled(change):
    detector = tiny_recipe().model.build()
    detector.voting.mlp.append(Meddling(change))
    return detector


def test_other_components_run_eagerly_unless_graphs_are_asked_for():
    calls = []
    take_steps(tiny_recipe(), meddled(lambda features: calls.append(1) or features))
    assert len(calls) == 5


def test_a_component_draws_the_same_random_numbers_in_a_replay():
    assert_replays_as_eager(tiny_recipe(), meddled(nn.functional.dropout), cuda_graphs=True)


@pytest.mark.parametrize("change", [lambda x: x + 0 * x.sum().item(), lambda x: x * random.uniform(0, 9)])
def test_a_step_that_cannot_be_replayed_gives_one_warning_and_runs_on(change):
    detector = meddled(change)
    with pytest.warns(RuntimeWarning, match="CUDA graph") as caught:
        _, values = take_steps(tiny_recipe(), detector, cuda_graphs=True)
    assert sum("CUDA graph" in str(each.message) for each in caught) == 1
    assert values.isfinite().all()
    assert detector.voting.mlp[0].norm.num_batches_tracked == 5
    assert torch.rand(9, device="cuda").std() > 0


def test_a_run_learns_resumes_and_predicts_as_on_the_cpu(tmp_path):
    recipe = tiny_recipe().replace({"schedule.optimiser.type": "MuonConfig"})

    def crash(runner, done):
        if done == 35:
            raise ZeroDivisionError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        after_each_step(patch, crash)
        train(tmp_path, recipe, steps=200, checkpoint_seconds=0)
    detector = train(tmp_path, recipe, steps=200, resume=True)
    assert logged(tmp_path)[-1]["loss"] < 0.5 * logged(tmp_path)[0]["loss"]
    on_cpu = davnet.load(tmp_path / "model.safetensors")
    for scene in scenes():
        np.testing.assert_allclose(
            detector.predict(scene.scan).boxes[0], on_cpu.predict(scene.scan).boxes[0], atol=0.02
        )


CHANGES = {
    "nothing": lambda detector: None,
    "weights": lambda detector: detector.voting.output.bias.data.add_(0.1),
    "a setting": lambda detector: setattr(detector.backbone.stages[0].pooling, "radius", 0.05),
    "a part": lambda detector: setattr(detector, "refiner", None),
    "place": lambda detector: detector.cpu().voting.output.bias.data.add_(0.1) is detector.cuda(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_replayed_predictions_follow_the_detector_in_any_thread(change, monkeypatch):
    detector, scans = tiny_recipe().model.build().cuda().eval(), [each.scan for each in scenes(8)]

    def predict(scan):
        return detector.predict(scan, unit="m", up="z").boxes

    list(map(predict, scans))
    CHANGES[change](detector)
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(predict, scans))
    monkeypatch.setattr(pipeline, "can_replay", lambda _: False)
    assert all(map(len, found))
    for boxes, scan in zip(found, scans, strict=True):
        np.testing.assert_allclose(boxes, predict(scan), atol=1e-5)
