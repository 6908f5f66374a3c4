import subprocess
import sys
from pathlib import Path

import pytest

import davnet

SAMPLER = """
from davnet.samplers import Sampler, SamplerConfig, Selection


class Strided(Sampler):
    def __init__(self, stride):
        super().__init__()
        self.stride = stride

    def forward(self, points, count):
        return Selection(points.xyz[..., 2].argsort(dim=1, stable=True)[:, :: self.stride][:, :count])


class StridedByHeightConfig(SamplerConfig):
    stride: int = 1

    def build(self, channels, task):
        return Strided(self.stride)
"""


def test_a_users_sampler_trains_and_reloads_in_a_new_process(davnet_command, recipe_file, data_folder):
    Path("parts").mkdir()
    Path("parts/by_height.py").write_text(SAMPLER)
    field = "--set=model.backbone.stages.0.sampler"
    train = "train", recipe_file, "--data", data_folder, "--out", "run", f"{field}.type=StridedByHeightConfig"
    assert "--plugin" in davnet_command(*train, fails=True)
    assert "strid:" in davnet_command(*train, "--plugin", "parts/by_height.py", f"{field}.strid=4", fails=True)
    davnet_command(*train, "--plugin", "parts/by_height.py", f"{field}.stride=4")

    scan, detector = data_folder / "points" / "val000000.npy", davnet.load("run/model.safetensors")
    assert detector.backbone.stages[0].sampler.stride == 4
    davnet.data.write_detections("expected.txt", detector.predict(scan))
    predict = [sys.executable, "-m", "davnet", "predict", "../run/model.safetensors", scan, "--out", "found"]
    refused = subprocess.run(predict, cwd="parts", capture_output=True, text=True)
    assert refused.returncode == 1
    assert "--plugin" in refused.stderr
    subprocess.run([*predict, "--plugin", "by_height"], cwd="parts", check=True)
    assert Path("parts/found/val000000.txt").read_text() == Path("expected.txt").read_text() != ""


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [("absent", "No module named 'absent'"), ("parts/os.py", "no such file"), ("random.py", "rename the file")],
)
def test_a_plugin_that_cannot_be_imported_is_named(davnet_command, plugin, cause):
    Path("random.py").write_text("")
    text = davnet_command("predict", "model", "scan", "--out", "found", "--plugin", plugin, fails=True)
    assert text.startswith(f"error: --plugin {plugin}: ")
    assert cause in text
