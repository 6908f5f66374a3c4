import json
from pathlib import Path

import pytest

import davnet
from davnet.recipes import Recipe
from tests.tiny import tiny_recipe
from tests.training.runs import logged

PLUGIN = """
import davnet

class Rising(davnet.metrics.Metric):
    def score(self, scenes, detections):
        calls.append(1)
        return {"scenes": len(scenes), "calls": len(calls)}

calls = []
"""


def test_a_named_recipe_is_printed_or_written_with_its_schema(davnet_command, data_folder):
    Path("printed.yaml").write_text(davnet_command("recipe", "tr3d-scannet", "--set", "seed=3"))
    assert Recipe.from_file("printed.yaml") == davnet.recipes.get("tr3d-scannet").replace(seed=3)
    davnet_command("recipe", "auto", "--data", data_folder, "--out", "mine/my.yaml", "--schema", "schema.json")
    assert Recipe.from_file("mine/my.yaml").model.task.names == ("chair", "table")
    assert Path("mine/my.yaml").read_text().startswith("# yaml-language-server: $schema=../schema.json\n")
    assert "MuonConfig" in json.loads(Path("schema.json").read_text())["$defs"]


@pytest.mark.parametrize("option", ["--out", "--schema"])
def test_an_edited_file_is_not_overwritten(davnet_command, option):
    Path("my.json").write_text("{}")
    assert "exists" in davnet_command("recipe", "tr3d-scannet", option, "my.json", fails=True)
    assert Path("my.json").read_text() == "{}"


def test_a_yaml_file_trains_and_stops_early_on_a_plugins_metric(davnet_command, data_folder):
    tiny_recipe(steps=20).to_file("my.yaml")
    Path("rising.py").write_text(PLUGIN)
    shared = "--data", data_folder, "--plugin", "rising.py", "--metric", "rising.Rising"
    watch = "--val-every", 2, "--patience", 2, "--keep-best", "--monitor", "calls", "--minimise"
    text = davnet_command("train", "my.yaml", "--out", "run", *shared, *watch)
    assert "Stopped early, after step 6" in text
    assert "best.safetensors, which scored 1 at step 2" in text
    assert logged(Path("run"))[-1] == {"step": 6, "scenes": 2, "calls": 3}
    assert "calls" in davnet_command("eval", "run/best.safetensors", *shared, "--save", "found")
    assert "calls" in davnet_command("eval", "--predictions", "found", *shared)


@pytest.mark.parametrize(("option", "cause"), [("--metric=AP", "IndoorMetric"), ("--monitor=mAP@0.5", "--patience")])
def test_an_option_that_cannot_work_says_what_to_write(davnet_command, recipe_file, data_folder, option, cause):
    assert cause in davnet_command("train", recipe_file, "--data", data_folder, option, fails=True)
