"""Recipes as YAML, and their JSON Schema."""

import json
import sys

import pytest

from davnet import InputError, recipes
from davnet.recipes import Decay, Recipe, Schedule
from davnet.recipes.yaml_text import dump_yaml, parse_yaml
from tests.tiny import tiny_recipe

MODEL = "model:\n  task:\n    classes:\n      - {name: no, size: [1, 1, 1]}\n"
BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))


class Constant(Decay):
    level: float = 1

    def factor(self, epoch, epochs):
        return self.level


class Longer(Schedule):
    extra: int = 0


def read(tmp_path, text):
    (path := tmp_path / "my.yaml").write_text(text)
    return Recipe.from_file(path)


@pytest.mark.parametrize("name", [name for name in recipes.names() if not name.startswith("auto")])
def test_a_recipe_survives_yaml(name, tmp_path):
    recipes.get(name).to_file(tmp_path / "my.yml")
    assert (tmp_path / "my.yml").read_text().startswith(f"name: {name}\n")
    assert Recipe.from_file(tmp_path / "my.yml") == recipes.get(name)


def test_values_that_look_like_others_survive():
    values = [
        "1e3",
        "no",
        "null",
        "",
        "007",
        "2024-01-01",
        "1:30",
        "Tür",
        "T\udcfcr",
        "a: b",
        1e-30,
        1e22,
        -1,
        None,
        True,
    ]
    assert parse_yaml(dump_yaml({"values": values}), "").value == {"values": values}


def test_a_short_file_is_enough_and_means_what_it_says(tmp_path):
    recipe = read(tmp_path, MODEL + "name: 2024-01-01\nschedule: {learning_rate: 1e-3, epochs: 010}")
    assert (recipe.model.task.names, recipe.name, recipe.schedule.epochs) == (("no",), "2024-01-01", 10)
    assert parse_yaml("1e-3", "").value == recipe.schedule.learning_rate == 0.001


def test_anchors_and_merges_work():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "").value["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("schedule:\n  epochs: 2\n  lr: 0.1", r"line 7: schedule\.lr: there is no such field.*learning_rate"),
        ("schedule:\n  decay:\n    type: OneCycle\n    warm_up: 2", r"line 8: schedule\.decay\.warm_up: .*less than 1"),
        ("schedule:\n  optimiser: {type: SGD}", r"line 6: schedule\.optimiser: unknown type 'SGD'.*AdamWConfig"),
        ("schedule:\n  decay: {type: this.Decay}", "line 6: .*--plugin"),
        ("seed: 1\nseed: 2", "line 6: 'seed' is given twice, first on line 5"),
        ("seed: !!python/name:this.s", "line 5: the tag !!python/name:this.s is not allowed"),
        ("schedule:\n\tepochs: 2", "line 6: this is not valid YAML"),
        ("---\nseed: 1", "line 5: .*single document"),
        ("[1]: 2", "line 5: a key must be a name"),
        ("name: &a [*a]", "line 5: .*refers to itself"),
        pytest.param(BOMB, r"line \d+: aliases expand", id="bomb"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"my\.yaml, {cause}"):
        read(tmp_path, MODEL + text)
    assert "this" not in sys.modules


@pytest.mark.parametrize("text", ["", "- 1", "\0", pytest.param("[" * 2000, id="deep")])
def test_a_file_that_is_no_mapping_is_named(tmp_path, text):
    with pytest.raises(InputError, match=r"my\.yaml"):
        read(tmp_path, text)


def test_another_suffix_is_not_written(tmp_path):
    with pytest.raises(InputError, match=r"must end in one of \.yaml"):
        tiny_recipe().to_file(tmp_path / "model.safetensors")


@pytest.fixture(scope="module")
def fits():
    """Whether the schema allows a value's keys and types. Its other limits are pydantic's own."""
    schema = json.loads(json.dumps(Recipe.file_schema()))

    def fits(value, rule=schema):
        if "$ref" in rule and not fits(value, schema["$defs"][rule["$ref"].rpartition("/")[2]]):
            return False
        if value not in rule.get("enum", [rule.get("const", value)]) or (rule.get("type") == "null" and value):
            return False
        if isinstance(value, dict):
            fields = rule.get("properties", {})
            unknown = rule.get("additionalProperties") is False and value.keys() - fields.keys()
            if unknown or set(rule.get("required", ())) - value.keys():
                return False
            if not all(fits(each, fields.get(name, {})) for name, each in value.items()):
                return False
        if isinstance(value, list) and not all(fits(each, rule.get("items", {})) for each in value):
            return False
        return any(fits(value, each) for each in rule["anyOf"]) if "anyOf" in rule else True

    return fits


def test_the_schema_allows_every_recipe_and_a_users_members(fits):
    own = tiny_recipe().replace(schedule=Longer(extra=1, decay=Constant(level=2)))
    for recipe in [own, *(recipes.get(name) for name in recipes.names() if not name.startswith("auto"))]:
        assert fits(recipe.model_dump(mode="json")), recipe.name


@pytest.mark.parametrize(
    "decay", [{"type": "Nothing"}, {"warm_up": 0.2}, {"type": "OneCycle", "by": 0.1}, {"type": "AdamWConfig"}]
)
def test_the_schema_ties_fields_to_their_type(fits, decay):
    data = tiny_recipe().model_dump(mode="json")
    data["schedule"]["decay"] = decay
    assert not fits(data)
