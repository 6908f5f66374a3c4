"""Every GPU path, on a driver that only counts. tests/test_null_gpu.py runs these in a process of their own."""

import itertools

import pytest
import torch
from lightning_fabric import Fabric

import davnet
from davnet.inference.replaying import replayed_candidates
from davnet.models import model_file
from davnet.ops import cuda
from davnet.training import checkpoint
from davnet.training.step import Execution, StepRunner
from tests.null_gpu.counters import counts, measure
from tests.tiny import tiny_recipe
from tests.training.runs import At, after_each_step, scenes, train
from tests.training.test_step import RECIPES, batches, with_intensity

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def with_kernels():
    yield
    assert not cuda.failures


def step_counts(recipe, detector=None, card=0, **execution):
    fabric, batch = Fabric(accelerator="cuda", devices=[card]), batches(recipe, with_intensity())[0].pin_memory()
    runner = StepRunner(detector or recipe.model.build(), recipe.schedule, fabric, Execution(**execution))
    return measure(lambda: runner.step(batch, 0), warm=1)


@pytest.mark.parametrize("name", RECIPES)
def test_a_step_takes_few_launches_and_never_waits(name):
    found = step_counts(RECIPES[name]())
    assert found["launches"] + found["graph replays"] <= 40
    assert found["waits"] == 0


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("graphs", [False, True])
def test_a_second_card_takes_steps_in_either_precision(precision, graphs):
    found = step_counts(RECIPES["auto"](), card=1, precision=precision, cuda_graphs=graphs)
    assert (bool(found["graph replays"]), found["waits"]) == (graphs, 0)


class Own(torch.nn.Identity):
    pass


@pytest.mark.parametrize(
    "meddle",
    [lambda mlp: mlp.append(Own()), lambda mlp: mlp.register_forward_hook(lambda *_: None)],
    ids=["component", "hook"],
)
def test_a_users_code_is_replayed_only_on_request(meddle):
    meddle((detector := tiny_recipe().model.build()).voting.mlp)
    assert step_counts(tiny_recipe(), detector)["graph replays"] == 0
    assert step_counts(tiny_recipe(), detector, cuda_graphs=True)["graph replays"] > 0


def test_a_component_that_waits_for_the_card_gives_one_warning_and_runs_eagerly():
    detector, calls = tiny_recipe().model.build(), []
    detector.voting.mlp.register_forward_hook(lambda _, __, output: calls.append(output.sum().item()))
    with pytest.warns(RuntimeWarning, match="training step cannot be replayed") as caught:
        step_counts(tiny_recipe(), detector, cuda_graphs=True)
    assert (len(caught), len(calls)) == (1, 2)


def counts_by_step(tmp_path, monkeypatch, *callbacks, **options):
    """The replays and waits from the end of each step to the end of the next, for steps 2 to 7."""
    for module in (checkpoint, model_file):  # Every value that is read back is 0, which there means not finite.
        monkeypatch.setattr(module, "check_finite", lambda *_: None)
    seen = []

    class Count(davnet.Callback):
        total = 0

        def on_step_end(self, state):
            self.total += state.loss * state.gradient_norm
            seen.append(counts())

    train(tmp_path, steps=7, workers=0, callbacks=[*callbacks, Count()], **options)
    return (
        [after[key] - before[key] for before, after in itertools.pairwise(seen)] for key in ("graph replays", "waits")
    )


def test_a_callback_that_only_watches_costs_no_wait_and_no_new_graph(tmp_path, monkeypatch):
    replays, waits = counts_by_step(tmp_path, monkeypatch)
    assert (replays, waits) == ([2] * 6, [0] * 6)  # Augmentation and the step.


@pytest.mark.parametrize(
    "change",
    [
        lambda voting: voting.requires_grad_(False),
        lambda voting: voting.eval(),
        lambda voting: setattr(voting, "scale", 2 * voting.scale),
    ],
    ids=["frozen", "mode", "setting"],
)
def test_the_step_is_recorded_again_after_a_callback_changes_the_detector(tmp_path, monkeypatch, change):
    calls, differentiate = [], StepRunner._differentiate
    monkeypatch.setattr(StepRunner, "_differentiate", lambda *args: calls.append(1) or differentiate(*args))
    replays, _ = counts_by_step(tmp_path, monkeypatch, At(3, lambda state: change(state.detector.voting)))
    assert replays == [2, 2, 1, 2, 2, 2]
    assert len(calls) == 5  # Each recording runs it twice, and one step between them is eager.


@pytest.mark.parametrize(("graphs", "expected"), [(None, 4), (True, 3)])
def test_a_hook_that_a_callback_adds_is_run_or_recorded(tmp_path, monkeypatch, graphs, expected):
    calls = []
    add = At(3, lambda state: state.detector.voting.register_forward_hook(lambda *_: calls.append(1)))
    counts_by_step(tmp_path, monkeypatch, add, cuda_graphs=graphs)
    assert len(calls) == expected


@pytest.mark.parametrize("name", ["auto", "davnet-sunrgbd", "iassd-kitti"])
def test_a_prediction_is_one_replay_until_the_detector_changes(name):
    detector = RECIPES[name]().model.build().cuda().eval()
    points = torch.zeros(1, detector.preprocessing.points, 3 + detector.preprocessing.channels)

    def predict():
        replayed_candidates(detector, points, torch.zeros(1, 3).double(), detector.config.postprocessing)

    found = measure(predict, warm=4)
    assert (found["graph replays"], found["launches"] <= 40) == (1, True)
    detector.voting.scale *= 2
    assert measure(predict, warm=0)["graph replays"] == 0


def test_a_run_with_workers_resumes_and_scores(tmp_path, monkeypatch):
    for module in (checkpoint, model_file):  # Every value that is read back is 0, which there means not finite.
        monkeypatch.setattr(module, "check_finite", lambda *_: None)
    done, options = [], {"steps": 20, "val": scenes(8)[5:], "workers": 1, "checkpoint_seconds": 0, "device": "cuda:1"}

    def crash_once(_, step):
        done.append(step)
        if len(done) == 12:
            raise ZeroDivisionError

    after_each_step(monkeypatch, crash_once)
    recipe, before = tiny_recipe().replace({"schedule.optimiser.type": "MuonConfig"}), counts()["graph replays"]
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, recipe, **options)
    assert train(tmp_path, recipe, resume=True, **options).device == torch.device("cuda:1")
    assert done[12:] == list(range(11, 21))
    assert counts()["graph replays"] - before >= 3 * len(done)
    assert davnet.load(tmp_path / "model.safetensors", "cuda").device.type == "cuda"
