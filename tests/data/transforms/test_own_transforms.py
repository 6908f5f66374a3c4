from dataclasses import replace

import numpy as np
import pytest
import torch

import davnet
from davnet import InputError, PointCloud, Scene
from davnet.data import Augmentation, Pasting, RandomCrop, Transform, derive_task
from davnet.data.loading.batches import Batches
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.recipes import Recipe
from tests.data.runs import QUIET, train_with_a_break
from tests.tiny import TASK, tiny_recipe

XYZ = np.random.default_rng(0).uniform(-1, 1, (64, 3))


class Lift(Transform):
    """Works in place, as users will."""

    least: float = 1.0

    def __call__(self, scene, rng):
        height = self.least + rng.random()
        scene.cloud.xyz[:, 2] += height
        scene.boxes[:, 2] += height
        return scene


class Faulty(Transform):
    fault: str

    def __call__(self, scene, rng):
        return FAULTS[self.fault](scene)


FAULTS = {
    "return a LoadedScene, got NoneType": lambda scene: None,
    "1 boxes but 0 names": lambda scene: replace(scene, names=()),
    "box 0: a box's sizes": lambda scene: replace(scene, boxes=-scene.boxes),
    "xyz must be finite": lambda scene: scene.with_xyz(scene.cloud.xyz * np.nan),
    "9 points but 64 of intensity": lambda scene: scene.with_xyz(scene.cloud.xyz[:9]),
}


def batches_with(*transforms):
    scene = Scene(PointCloud(XYZ.copy(), intensity=XYZ[:, 0]), [[0, 0, 0, 1, 1, 1]], ["chair"], "hall")
    return Batches([scene], TASK, Preprocessing(64), Augmentation(transforms=transforms), 2, 0)


def test_a_transform_gets_copies_and_a_generator_that_follows_the_step():
    batches = batches_with(Lift())
    first, later = batches[0], batches[1]
    heights = torch.cat([first.targets.boxes, later.targets.boxes])[:, 0, 2]
    assert len(heights.unique()) == 4
    assert ((heights > 1) & (heights < 2)).all()
    assert first.points[..., 2].mean(dim=1).numpy() == pytest.approx(XYZ[:, 2].mean() + heights[:2].numpy())
    assert torch.equal(batches[0].points, first.points)
    assert np.array_equal(batches.scenes[0].scan.xyz, XYZ)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_result_names_the_scene_and_the_transform(fault):
    with pytest.raises(InputError, match=rf"scene hall, after the transform \S*Faulty.*{fault}"):
        batches_with(Faulty(fault=fault))[0]


def test_cropping_and_pasting_are_ordinary_transforms(rooms):
    pasting, task = Pasting(fill_to={"chair": 9}, shift=1), derive_task(rooms)
    choices = Augmentation(crop=3, pasting=pasting), Augmentation(transforms=(RandomCrop(width=3), pasting))
    inputs = Preprocessing(64)
    as_fields, as_steps = (Batches(rooms, task, inputs, each, 4, 0, static=True)[0].tensors() for each in choices)
    torch.testing.assert_close(as_steps, as_fields, rtol=0, atol=0)
    assert as_steps["labels"].shape[1] == max(len(room.names) for room in rooms) + 9
    assert choices[1].max_width() == 3


def test_an_own_transform_is_trained_with_saved_and_resumed(rooms, tmp_path, monkeypatch):
    plain = tiny_recipe(derive_task(rooms[:2]))
    recipe = plain.replace({"augmentation.transforms": [Lift(least=0.5)], "augmentation.translation": 0.1})
    train_with_a_break(recipe, rooms[:2], tmp_path, monkeypatch)
    stored = Recipe.model_validate_json((tmp_path / "run/recipe.json").read_text())
    assert stored.augmentation.transforms == (Lift(least=0.5),)
    changed = recipe.replace({"augmentation.transforms.0.least": 2})
    with pytest.raises(InputError, match=r"transforms\.0\.least: 0\.5 -> 2"):
        davnet.train(changed, rooms[:2], tmp_path / "run", steps=12, resume=True, **QUIET)
