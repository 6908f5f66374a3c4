import numpy as np
import pytest
import safetensors.torch
import torch

import davnet
from davnet import InputError
from davnet.data.transforms.preprocessing import MEASURED
from davnet.inference.postprocessing import VOTENET_PROTOCOL
from davnet.models.model_file import FORMAT_VERSION, read_model_file, write_model_file
from tests.tiny import TASK, tiny_model, tiny_recipe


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


def test_damage_that_leaves_the_weights_finite_is_refused(path):
    tiny_model().build().save(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-8192] + bytes(4096) + whole[-4096:])
    with pytest.raises(InputError, match=r"model\.safetensors: its weights are damaged"):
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


def test_weights_that_are_not_finite_are_neither_saved_nor_loaded(path):
    detector = tiny_model().build()
    next(detector.parameters()).data[0] = torch.nan
    with pytest.raises(InputError, match="not finite"):
        detector.save(path)
    assert not path.exists()
    metadata = {"davnet_format": "1", "config": detector.config.model_dump_json()}
    safetensors.torch.save_file(detector.state_dict(), path, metadata)
    with pytest.raises(
        InputError, match=r"model\.safetensors: 1 of its tensors are not finite, starting with backbone"
    ):
        davnet.load(path)


def test_layers_far_wider_than_the_weights_are_refused_before_they_are_filled(path):
    write_with_metadata(path, config=tiny_model().replace({"voting.widths": (25_000, 25_000)}).model_dump_json())
    with pytest.raises(InputError, match="far larger than the weights"):
        davnet.load(path)


def test_a_lidar_model_of_format_1_predicts_without_intensity(path, rooms):
    config = tiny_model().replace({"preprocessing.height": False, "preprocessing.intensity": True})
    write_with_metadata(
        path, davnet_format="1", config=config.model_dump_json(exclude={"preprocessing": set(MEASURED)})
    )
    assert len(davnet.load(path).predict(rooms[0].scan.xyz)) > 0


@pytest.mark.parametrize("suffix", [".onnx", ".h5", ".engine", ".ply"])
def test_a_suffix_of_another_format_is_refused(tmp_path, suffix):
    for write in (davnet.Detector.save, davnet.export):
        with pytest.raises(InputError, match=rf"model\{suffix}: .* is saved as"):
            write(tiny_model().build(), tmp_path / f"model{suffix}")
    assert not any(tmp_path.iterdir())


def test_a_path_may_start_with_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "recipe.json").write_text(tiny_recipe().model_dump_json())
    assert davnet.recipes.Recipe.from_file("~/recipe.json") == tiny_recipe()
    tiny_model().build().save("~/runs/model.safetensors")
    assert (tmp_path / "runs/model.safetensors").exists()
    assert davnet.load("~/runs/model.safetensors").config == tiny_model()


def test_loading_and_predicting_neither_use_nor_change_global_state(path, rooms):
    tiny_model().build().save(path)
    expected, random_state = davnet.load(path).predict(rooms[0].scan), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        found = davnet.load(path).predict(rooms[0].scan)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-5)
    assert torch.equal(torch.get_rng_state(), random_state)
