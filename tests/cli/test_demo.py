import sys
from pathlib import Path

from matplotlib.image import imread

import davnet


def test_the_demo_trains_scores_and_draws_in_a_new_folder(davnet_command, monkeypatch):
    monkeypatch.setattr(sys.modules["davnet.cli.demo"], "VAL_ROOMS", 4)
    Path("runs/demo-1").mkdir(parents=True)
    assert "mAP" in davnet_command("demo", "--minutes", 0.01)
    assert "chair" in davnet.load("runs/demo-2/model.safetensors").config.task.names
    red, green, blue, _ = imread("runs/demo-2/detections.png").T
    assert ((green > red + 0.3) & (green > blue + 0.2)).sum() > 500, "the labelled boxes are drawn in green"
