from pathlib import Path

import pytest
import torch

import davnet


@pytest.mark.parametrize(("recipe", "refined"), [("votenet-sunrgbd", False), ("davnet-sunrgbd", True)])
def test_a_pretrained_checkpoint_becomes_a_model_file(davnet_command, real_data, recipe, refined):
    checkpoint = real_data / "votenet-pretrained" / "checkpoint.tar"
    setting = "--set=model.head.clustering.radius=0.8"
    text = davnet_command("convert", checkpoint, "--recipe", recipe, setting, "--out", "model.safetensors")
    assert ("refiner is untrained" in text) == refined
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
