"""The step must suit a GPU: one graph, static shapes, no value read back, and exact coordinates under autocast."""

import copy
from contextlib import nullcontext

import pytest
import torch
import torch._inductor.config
from lightning_fabric import Fabric
from torch._subclasses import FakeTensorMode

import davnet
from davnet import Scene, ops
from davnet.data.loading.batches import Batches
from davnet.ops import cuda
from davnet.training.inputs import InputPipeline
from davnet.training.step import Execution, Objective, StepRunner
from tests.emulator import emulated
from tests.tiny import tiny_recipe
from tests.training.runs import At, logged, same_weights, scenes, train

RECIPES = {
    "tiny": tiny_recipe,
    "auto": lambda: davnet.recipes.auto(scenes(), minutes=1),
    # How many voxels a sparse backbone has depends on the values.
    **{
        name: lambda name=name: davnet.recipes.get(name)
        for name in davnet.recipes.names()
        if name != "auto" and "sparse" not in name and "tr3d" not in name
    },
}


def batches(recipe, data=None, **options):
    preprocessing = recipe.model.preprocessing.build(recipe.model.task)
    return Batches(data or scenes(), recipe.model.task, preprocessing, recipe.augmentation, 2, seed=0, **options)


def with_intensity():
    return [Scene(each.scan[:, [0, 1, 2, 2]], each.boxes, each.names) for each in scenes()]


def terms_and_gradients(objective, batch):
    objective.zero_grad()
    terms = objective(InputPipeline(objective.detector)(batch))
    sum(terms.values()).backward()
    return terms, [each.grad for each in objective.parameters()]


@pytest.mark.parametrize("bf16", [False, True])
def test_model_and_loss_compile_as_one_graph_for_every_batch(bf16):
    recipe = tiny_recipe()
    data = [Scene(each.scan, each.boxes[: i % 3], each.names[: i % 3]) for i, each in enumerate(scenes(6))]
    eager = Objective(recipe.model.build(), bf16)
    compiled = torch.compile(copy.deepcopy(eager), fullgraph=True, dynamic=False, backend="aot_eager")
    for step in range(4):
        batch = batches(recipe, data, static=True)[step]
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            found = terms_and_gradients(compiled, batch)
        torch.testing.assert_close(found, terms_and_gradients(eager, batch), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", RECIPES)
def test_a_whole_step_runs_on_tensors_that_hold_no_values(name, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, *_, **__: module)  # torch cannot move fake parameters.
    recipe = RECIPES[name]()
    batch, fabric = batches(recipe, with_intensity())[0], Fabric(accelerator="cpu")
    with FakeTensorMode() as fake:
        runner = StepRunner(recipe.model.build(), recipe.schedule, fabric)
        values = runner.step(batch._each(fake.from_tensor), step=0)
        with pytest.raises(RuntimeError, match="local_scalar"):
            values["vote"].item()


@pytest.mark.parametrize("name", RECIPES)
def test_no_tensor_of_the_step_stays_behind_on_the_cpu(name):
    recipe, meta = RECIPES[name](), torch.device("meta")
    detector, batch = recipe.model.build().to(meta), batches(recipe, with_intensity())[0].to(meta)
    output = detector(batch.transform.points(batch.points))
    terms = detector.loss(output, batch.transform.targets(batch.targets, recipe.model.task.oriented))
    sum(terms.values()).backward()
    assert all(each.grad.is_meta for each in detector.parameters())


# Without vector code, since probing for it and compiling its headers takes most of the time.
@torch._inductor.config.patch({"cpp.vec_isa_ok": False, "cpp.simdlen": 1})
def test_a_step_compiled_by_inductor_matches_the_eager_one():
    recipe, found = tiny_recipe(), []
    detector, batch = recipe.model.build(), batches(recipe)[0]
    torch.compiler.reset()
    for execution in (Execution(), Execution(compile=True)):
        runner = StepRunner(copy.deepcopy(detector), recipe.schedule, Fabric(accelerator="cpu"), execution)
        found.append(runner.step(batch, step=0))
    torch.testing.assert_close(*found, rtol=1e-2, atol=1e-3)


def test_a_step_on_the_emulated_gpu_matches_the_cpu():
    recipe = tiny_recipe()
    objective, batch = Objective(recipe.model.build()), batches(recipe)[0]
    expected = terms_and_gradients(objective, batch)
    with emulated("shuffled") as loaded:
        torch.testing.assert_close(terms_and_gradients(objective, batch), expected, rtol=1e-2, atol=1e-3)
        assert len(loaded) > 10
        assert not cuda.failures


def test_under_autocast_coordinates_stay_float32_and_sampling_picks_the_same_points():
    recipe = tiny_recipe()
    batch, outputs = batches(recipe)[0], {}
    batch.points[..., :2] += 100  # Where bfloat16 cannot tell points half a metre apart.
    for precision in ("float32", "bf16"):
        runner = StepRunner(
            recipe.model.build(), recipe.schedule, Fabric(accelerator="cpu"), Execution(precision=precision)
        )
        runner.detector.register_forward_hook(lambda _, __, output, key=precision: outputs.update({key: output}))
        values = runner.step(batch, step=0)
    full, mixed = outputs.values()
    assert mixed.votes.seeds.features.dtype == torch.bfloat16
    assert torch.equal(mixed.points.xyz, full.points.xyz)
    assert torch.equal(mixed.votes.seeds.source, ops.farthest_point_sample(full.points.xyz, 128))
    final = runner.detector.decode(mixed)
    lengths = mixed.votes.seeds.xyz, mixed.votes.xyz, mixed.proposals.boxes, final.boxes, final.confidence
    assert {each.dtype for each in (*lengths, *values.values())} == {torch.float32}


def test_bf16_steps_see_the_weights_change_inside_the_callers_autocast():
    recipe = tiny_recipe()
    first, second = (detector := recipe.model.build()), copy.deepcopy(detector)
    for detector, around in ((first, nullcontext()), (second, torch.autocast("cpu", enabled=False))):
        runner = StepRunner(detector, recipe.schedule, Fabric(accelerator="cpu"), Execution(precision="bf16"))
        with around:
            for step in range(3):
                runner.step(batches(recipe)[step], step)
    assert same_weights(first, second)


def test_a_run_in_bf16_learns(tmp_path):
    train(tmp_path, steps=60, precision="bf16")
    assert logged(tmp_path)[-1]["loss"] < 0.7 * logged(tmp_path)[0]["loss"]


def test_a_compiled_run_stays_compiled_while_the_norms_momentum_falls_and_sees_a_new_hook(tmp_path, monkeypatch):
    graphs, calls, compile_ = [], [], torch.compile

    def count(graph, _):
        graphs.append(graph)
        return graph

    def add_hook(state):
        state.detector.voting.register_forward_hook(lambda *_: calls.append(1))

    monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend=count, **options))
    overrides = {"schedule.epochs": 2, "schedule.halve_norm_momentum_every": 1, "model.refiner": None}
    with torch._dynamo.config.patch(recompile_limit=1, fail_on_recompile_limit_hit=True):
        torch.compiler.reset()
        train(tmp_path, steps=4, overrides=overrides, compile=True, callbacks=[At(3, add_hook)])
    assert (len(graphs), len(calls)) == (3, 1)


def test_a_backbone_of_changing_shapes_is_not_compiled(tmp_path):
    with pytest.raises(davnet.InputError, match=r"model\.backbone has shapes.*without compiling"):
        train(tmp_path, "auto-sparse", steps=1, compile=True)


def test_nor_is_such_a_head(tmp_path, monkeypatch):
    monkeypatch.setattr(type(tiny_recipe().model.build().head), "static_shapes", False, raising=False)
    with pytest.raises(davnet.InputError, match=r"model\.head has shapes"):
        train(tmp_path, cuda_graphs=True)
