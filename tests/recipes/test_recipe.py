import pytest

from davnet import InputError, recipes
from davnet.recipes import Recipe
from tests.tiny import tiny_recipe


@pytest.mark.parametrize("name", [name for name in recipes.names() if not name.startswith("auto")])
def test_a_recipe_survives_its_file(name, tmp_path):
    path = tmp_path / "recipe.json"
    path.write_text(recipes.get(name).model_dump_json())
    assert Recipe.from_file(path) == recipes.get(name)


def test_a_misspelt_field_in_a_file_names_both(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text(tiny_recipe().model_dump_json().replace("batch_size", "batchsize"))
    with pytest.raises(InputError, match=r"(?s)mine\.json.*schedule\.batchsize"):
        Recipe.from_file(path)
