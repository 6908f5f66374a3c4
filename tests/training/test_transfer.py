import pytest
import torch

import davnet
from davnet import InputError, Scene, Task
from davnet.backbones import SparseUNetConfig
from davnet.data.layouts import sunrgbd
from davnet.training.planning import new_recipe
from davnet.training.transfer import initialise, read_start
from tests.tiny import TASK, tiny_model
from tests.training.runs import same_weights, scenes, train


def differing_layers(first, second):
    theirs = dict(second.named_parameters())
    return {
        name.rpartition(".")[0]
        for name, ours in first.named_parameters()
        if ours.shape != theirs[name].shape or not torch.allclose(ours, theirs[name], atol=1e-6)
    }


def test_ten_class_weights_start_a_two_class_run_which_keeps_its_own_sizes(tmp_path):
    source = tiny_model(sunrgbd.TASK).build()
    source.save(tmp_path / "ten.safetensors")
    barely = {"schedule.learning_rate": 1e-9}
    with pytest.warns(UserWarning, match=r"no fitting weights for: head\.class_output") as caught:
        detector = train(tmp_path / "run", init=tmp_path / "ten.safetensors", steps=1, seed=1, overrides=barely)
    listed = str(caught[0].message).rpartition(": ")[2]
    assert differing_layers(detector, source) == set(listed.split(", "))
    assert detector.config.task == TASK
    assert torch.equal(detector.head.size_priors, TASK.size_priors())


def test_class_layers_of_the_same_shape_are_reset_when_the_classes_differ():
    source, detector = tiny_model(Task(classes=TASK.classes[::-1])).build(), tiny_model().build()
    with pytest.warns(UserWarning, match=r"head\.class_output"):
        initialise(detector, read_start(source))
    assert differing_layers(detector, source) == {"head.class_output"}


@pytest.mark.filterwarnings("error:the initial model")
@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.pt"])
def test_a_like_model_or_checkpoint_is_copied_whole(tmp_path, name):
    source, detector = train(tmp_path, steps=1), tiny_model().build()
    initialise(detector, read_start(tmp_path / name))
    assert same_weights(detector, source)


def test_a_missing_initial_model_leaves_the_folder_free(tmp_path):
    with pytest.raises(InputError, match=r"absent\.safetensors: no such file"):
        train(tmp_path, init=tmp_path / "absent.safetensors")
    train(tmp_path, steps=1)


@pytest.mark.parametrize(("scale", "radius"), [(1, 0.4), (0.1, 0.04)])
def test_auto_keeps_the_initial_models_layers_and_takes_the_new_classes(tmp_path, scale, radius):
    source = tiny_model().build()
    data = [Scene(each.scan * scale, each.boxes * scale, ["cup", "cup"]) for each in scenes()]
    with pytest.warns(UserWarning, match=r"no fitting weights for: head\.class_output$"):
        detector = train(tmp_path, "auto", data, init=source, steps=1, overrides={"model.task.oriented": True})
    assert detector.config.task.names == ("cup",)
    assert detector.config.backbone.stages[0].radius == pytest.approx(radius)


@pytest.mark.parametrize("sparse", [False, True])
def test_auto_sparse_keeps_the_layers_of_a_sparse_model_only(sparse):
    start = davnet.recipes.auto(scenes(), minutes=300, sparse=sparse).model
    model = new_recipe("auto-sparse", scenes(), {"schedule.minutes": 1}, start=start).model
    assert isinstance(model.backbone, SparseUNetConfig)
    assert (model.voting.widths == start.voting.widths) == sparse
