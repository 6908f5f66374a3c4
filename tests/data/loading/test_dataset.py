import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import davnet
from davnet import PointCloud, Scene, ops
from davnet.data import Augmentation, Pasting, PreprocessingConfig, SceneDataset, collate
from tests.tiny import TASK

XYZ = np.random.default_rng(0).uniform(-1, 1, (64, 3))
BOX = [0.5, 0, 0, 1, 1, 2, 0.3]
CLOUD = PointCloud(XYZ, instances=np.where(XYZ[:, 0] > 0, 7, -1))
SCENES = [Scene(CLOUD, [BOX, BOX], ["lamp", "TABLE"]), Scene(CLOUD)]
MOVES = Augmentation(flip_x=True, rotation=3, scale=(0.5, 2), translation=1)


def dataset(augmentation=MOVES):
    return SceneDataset(SCENES, TASK, PreprocessingConfig(points=64), augmentation)


def test_points_and_boxes_are_augmented_together_and_padded():
    (points, targets), (still, plain) = collate(list(dataset())), collate(list(dataset(None)))
    assert points.shape == (2, 64, 4)
    assert targets.labels.tolist() == [[1], [-1]]
    assert not targets.boxes[1].any()
    assert not torch.allclose(targets.boxes, plain.boxes, atol=0.01)
    inside = ops.points_in_boxes(points[:1, :, :3], targets.boxes[:1])
    assert inside.sum() == ops.points_in_boxes(still[:1, :, :3], plain.boxes[:1]).sum() > 0
    assert torch.equal(plain.instances >= 0, still[..., 0] > 0)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
@pytest.mark.parametrize("persistent", [None, False, True], ids=["no workers", "workers", "persistent workers"])
def test_each_epoch_draws_anew_and_a_seed_repeats_them(persistent):
    workers = {"num_workers": 1, "multiprocessing_context": "fork", "persistent_workers": persistent}

    def two_epochs():
        torch.manual_seed(1)
        loader = DataLoader(dataset(), 2, collate_fn=collate, **({} if persistent is None else workers))
        return [(points.tolist(), targets.boxes.tolist()) for _ in range(2) for points, targets in loader]

    first, second = two_epochs()
    assert first[0] != second[0]
    assert first[1] != second[1]
    assert two_epochs() == [first, second]


def test_it_can_be_pickled_for_workers_that_are_not_forked():
    original = dataset(Augmentation(pasting=Pasting(fill_to={"table": 2}), crop=3))
    examples = []
    for each in (original, pickle.loads(pickle.dumps(original))):
        torch.manual_seed(0)
        examples.append(each[1].points)
    assert torch.equal(*examples)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning:pytorch_lightning")
def test_the_lightning_example_trains_saves_and_scores(tmp_path, monkeypatch, capsys):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/lightning_trainer.py"))
    monkeypatch.chdir(tmp_path)
    example["main"](steps=2, rooms=10)
    assert "chair" in capsys.readouterr().out
    trained = davnet.load("runs/lightning/model.safetensors")
    torch.manual_seed(0)
    first, last = (next(each.parameters()).detach() for each in (trained.config.build(), trained))
    assert 0 < (last - first).abs().max() < 0.02
