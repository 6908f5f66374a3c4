import numpy as np
import pytest
import safetensors.torch
import torch

import davnet
from davnet import InputError
from davnet.inference.postprocessing import VOTENET_PROTOCOL
from davnet.model_file import FORMAT_VERSION, read_model_file, write_model_file
from tests.tiny import TASK, tiny_model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def write_with_metadata(path, **changes):
    metadata = {"davnet_format": str(FORMAT_VERSION), "config": tiny_model().model_dump_json()}
    safetensors.torch.save_file(tiny_model().build().state_dict(), path, metadata | changes)


def test_a_loaded_detector_predicts_exactly_as_the_saved_one(path, rooms):
    changes = {"task.classes.0.name": "fåtölj", "task.scale": 1.3, "protocol": VOTENET_PROTOCOL}
    saved = tiny_model().replace(changes).build()
    saved(torch.rand(2, 512, 4))  # Moves the running statistics off their defaults.
    saved.save(str(path))
    loaded = davnet.load(str(path))
    before, after = saved.predict(rooms[0].scan), loaded.predict(rooms[0].scan)
    assert loaded.config == saved.config
    assert not loaded.training
    assert len(before) > 0
    assert np.array_equal(after.boxes, before.boxes)
    assert np.array_equal(after.scores, before.scores)
    assert after.names == before.names


def test_weights_that_a_component_ties_together_can_be_saved(path):
    weight = torch.rand(3, 4)
    write_model_file(path, TASK, {"first": weight, "second": weight, "transposed": weight.T})
    _, weights = read_model_file(path, davnet.Task)
    assert torch.equal(weights["first"], weight)
    assert torch.equal(weights["second"], weight)
    assert torch.equal(weights["transposed"], weight.T)


def test_a_missing_file_is_named(path):
    with pytest.raises(InputError, match=r"model\.safetensors: no such file"):
        davnet.load(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.999])
def test_a_truncated_file_is_refused(path, share):
    tiny_model().build().save(path)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"model\.safetensors: cannot be read as a davnet model"):
        davnet.load(path)


def test_another_programs_safetensors_file_is_refused(path):
    safetensors.torch.save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="not written by davnet"):
        davnet.load(path)


def test_a_pickled_checkpoint_is_refused(path):
    torch.save(tiny_model().build().state_dict(), path)
    with pytest.raises(InputError, match="cannot be read as a davnet model"):
        davnet.load(path)


def test_a_newer_format_asks_for_an_upgrade_before_its_config_is_read(path):
    write_with_metadata(path, davnet_format=str(FORMAT_VERSION + 1), config='{"new_field": 1}')
    with pytest.raises(InputError, match=r"newer.*upgrade davnet"):
        davnet.load(path)


@pytest.mark.parametrize("changes", [{"refiner": None}, {"voting.widths": (8,)}])
def test_weights_that_do_not_fit_the_config_are_refused(path, changes):
    write_with_metadata(path, config=tiny_model().replace(changes).model_dump_json())
    with pytest.raises(InputError, match="the detector that its config describes"):
        davnet.load(path)


def test_a_component_that_is_not_imported_is_named_with_the_cure(path):
    write_with_metadata(path, config=tiny_model().model_dump_json().replace("PointNet2Config", "their.Backbone"))
    with pytest.raises(InputError, match=r"'their\.Backbone'.*--plugin"):
        davnet.load(path)
