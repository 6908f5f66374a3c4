import numpy as np
import pytest
import torch

import davnet
from davnet.data import PreprocessingConfig
from davnet.heads import DARConfig
from davnet.recipes import narrow_tr3d
from davnet.recipes.lidar import UNSCALED_DAR_LOSS
from tests.tiny import TASK, tiny_model, tiny_recipe
from tests.training.runs import scenes, train


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("tr3d-sunrgbd", [1, 1, 1, 0, 0, 1, 0, 0, 1, 0]),
        ("tr3d-scannet", [0, 1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0, 1, 0]),
    ],
)
def test_it_has_the_published_size_and_levels(name, levels):
    detector = davnet.recipes.get(name).model.build()
    assert round(sum(each.numel() for each in detector.parameters()) / 1e6, 1) == 14.7
    assert detector.assigner.class_levels.tolist() == levels


def test_the_refiner_goes_on_top_by_config_alone():
    detector = davnet.recipes.get("tr3d-sunrgbd").model.replace(refiner=DARConfig()).build()
    output = detector.infer(torch.rand(1, 500, 6))
    assert detector.decode(output).boxes.shape == (1, min(1000, output.seeds.xyz.shape[1]), 7)
    assert output.votes is None


@pytest.mark.parametrize(
    "refiner", [None, tiny_model().refiner.replace(loss=UNSCALED_DAR_LOSS)], ids=["plain", "refined"]
)
def test_a_narrow_one_learns_and_reloads_and_is_shown(refiner, tmp_path):
    model = narrow_tr3d(TASK, PreprocessingConfig(points=256), width=16).replace(refiner=refiner)
    recipe = tiny_recipe().replace({"model": model, "model.head.most_proposals": 32, "augmentation.rotation": 0})
    detector, loaded = train(tmp_path, recipe, steps=80), davnet.load(tmp_path / "model.safetensors")
    assert davnet.evaluate(loaded, scenes(8)[5:]).mean_ap(0.25) > 80
    assert np.array_equal(*(each.predict(scenes()[0].scan).boxes for each in (detector, loaded)))
    assert len(loaded.predict(np.empty((0, 3)))) == 0
    davnet.show(scenes()[0].scan, detector=loaded).save(tmp_path / "view.html")
