import random
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset

import davnet
from davnet import InputError, ScanFormat, Scene
from davnet.data import Augmentation, Pasting, as_scenes, derive_task, read_points
from davnet.data.formatted import format_of_scene
from davnet.data.loading.batches import Batches
from davnet.data.transforms.preprocessing import Preprocessing
from tests.data.runs import record_inputs, train_with_a_break
from tests.tiny import TASK, tiny_recipe

XYZ = np.random.default_rng(0).uniform(-1, 1, (64, 3))
BOX = np.array([0, 0, 0, 1, 1.5, 2, 0])


def global_draws():
    return np.array([np.random.rand(), torch.rand(1).item(), random.random()])  # noqa: NPY002


class Shifting(Dataset):
    """It never raises IndexError, so only its length ends it."""

    def __init__(self, draw=global_draws, xyz=XYZ, boxes=(BOX,), names=("chair",)):
        self.draw, self.item, self.made = draw, (xyz, np.array(boxes), names), []

    def __len__(self):
        return 3

    def __getitem__(self, index):
        (xyz, boxes, names), shift = self.item, self.draw()
        points = xyz + shift
        self.made.append(weakref.ref(points))
        return points, boxes + np.pad(shift, (0, 4)), names


def batches_of(data, **options):
    return Batches(as_scenes(data), TASK, Preprocessing(64), Augmentation(), 4, 0, **options)


def test_it_augments_at_each_visit_and_no_points_are_kept():
    batches = batches_of(dataset := Shifting())
    found = [batches[step] for step in range(3)]
    centres = torch.cat([batch.targets.boxes[:, 0, :3] for batch in found])
    assert len(centres.unique()) == 36
    means = torch.cat([batch.points[..., :3].mean(dim=1) for batch in found])
    assert (means - centres).numpy() == pytest.approx(np.tile(XYZ.mean(axis=0), (12, 1)), abs=1e-5)
    assert not any(points() is not None for points in dataset.made)


def test_its_draws_follow_the_step_on_any_rank_and_leave_the_callers_generators_alone():
    state = torch.get_rng_state(), random.getstate()
    assert torch.equal(batches_of(Shifting(), share=(1, 2))[5].points, batches_of(Shifting())[5].points[1::2])
    assert torch.equal(torch.get_rng_state(), state[0])
    assert random.getstate() == state[1]


def test_a_scenes_scan_fits_its_boxes():
    for scene in as_scenes(Shifting()):
        assert read_points(scene).xyz - scene.boxes[0, :3] == pytest.approx(XYZ)


def test_a_generator_of_its_own_is_trained_on_with_a_warning_but_never_scored():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="Shifting has random state of its own"):
        scenes = as_scenes(Shifting(lambda: 50 * rng.random(3)))
    assert davnet.check(scenes).classes["chair"].empty == 0
    pasting = Augmentation(pasting=Pasting(fill_to={"chair": 3}))
    assert Batches(scenes, TASK, Preprocessing(64), pasting, 2, 0)[0].targets.real.any()
    with pytest.raises(InputError, match=r"scene #1: .* turn off the augmentation"):
        read_points(scenes[1])


@pytest.mark.parametrize("wrap", [tuple, lambda item: Scene(*item)], ids=["tuples", "scenes"])
def test_a_scan_format_applies_once_and_duplicates_count_once_at_each_reading(wrap):
    class InMillimetres(Shifting):
        def __getitem__(self, index):
            return wrap((1000 * XYZ, [1000 * BOX] * 2, ["chair"] * 2))

    millimetres = ScanFormat(unit="mm")
    with pytest.warns(UserWarning, match="3 boxes duplicate"):
        scene = as_scenes(as_scenes(InMillimetres(), scan_format=millimetres), scan_format=millimetres)[0]
    for each in (scene, scene.fetch(np.random.default_rng(0))):
        assert each.boxes == pytest.approx(BOX[None])
        assert read_points(each).xyz == pytest.approx(XYZ)
        assert format_of_scene(each).unit == "mm"


def test_an_iterable_dataset_with_a_length_is_iterated():
    class Stream(IterableDataset):
        def __len__(self):
            return 1

        def __iter__(self):
            yield XYZ, [BOX]

    assert len(as_scenes(Stream())) == 1


def test_a_run_on_it_resumes_exactly_and_is_scored(rooms, tmp_path, monkeypatch):
    dataset = Shifting(xyz=rooms[0].scan.xyz[::8], boxes=rooms[0].boxes, names=rooms[0].names)
    detector = train_with_a_break(tiny_recipe(derive_task(rooms[:1])), dataset, tmp_path, monkeypatch)
    inputs = record_inputs(monkeypatch)
    for _ in range(2):
        davnet.evaluate(detector, dataset)
    assert len(inputs) == 6
    assert torch.equal(torch.cat(inputs[:3]), torch.cat(inputs[3:]))
    assert not torch.equal(inputs[0], inputs[1])
