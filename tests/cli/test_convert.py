from pathlib import Path

import pytest
import torch

import davnet
from tests.models.test_convert import official_weights


@pytest.mark.parametrize(("recipe", "refined"), [("votenet-sunrgbd", False), ("davnet-sunrgbd", True)])
def test_a_pretrained_checkpoint_becomes_a_model_file(davnet_command, real_data, recipe, refined):
    checkpoint = real_data / "votenet-pretrained" / "checkpoint.tar"
    setting = "--set=model.head.clustering.radius=0.8"
    text = davnet_command("convert", checkpoint, "--recipe", recipe, setting, "--out", "model.safetensors")
    assert ("refiner is untrained" in text) == refined
    assert "model.backbone.stages.0.radius=0.2" in text
    assert "model.head.clustering.radius=0.8" in text
    detector = davnet.load("model.safetensors")
    assert detector.config.head.clustering.radius == 0.8
    official = torch.load(checkpoint, weights_only=True)["model_state_dict"]
    assert torch.equal(detector.voting.output.bias, official["vgen.conv3.bias"])


def test_a_file_that_is_no_checkpoint_is_named(davnet_command):
    torch.save({"weights": {}}, "other.tar")
    text = davnet_command("convert", "other.tar", "--recipe", "votenet-sunrgbd", "--out", "model", fails=True)
    assert "other.tar: cannot be read as a VoteNet checkpoint" in text
    assert not Path("model").exists()


def test_an_existing_file_is_not_overwritten(davnet_command):
    Path("model").write_text("mine")
    assert "already exists" in davnet_command("convert", "a.tar", "--recipe=votenet-sunrgbd", "--out=model", fails=True)
    assert Path("model").read_text() == "mine"


def test_a_tilde_is_the_home_folder_and_the_checkpoint_is_never_replaced(davnet_command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    torch.save({"model_state_dict": official_weights()}, tmp_path / "a.tar")
    start = "convert", "~/a.tar", "--recipe=votenet-sunrgbd"
    assert "is an input" in davnet_command(*start, "--out=~/a.tar", fails=True)
    davnet_command(*start, "--out=~/model.safetensors")
    assert (tmp_path / "model.safetensors").exists()
