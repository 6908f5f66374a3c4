import numpy as np
import torch

from davnet import PointCloud, Scene, ops
from davnet.data import Augmentation
from davnet.data.loading.batches import Batches
from davnet.data.transforms.preprocessing import Preprocessing
from tests.tiny import TASK

XYZ = np.random.default_rng(0).uniform(-1, 1, (64, 3))
BOX = [0.5, 0, 0, 1, 1, 2, 0.3]


def batches_of(scenes, batch_size=2, seed=0):
    return Batches(scenes, TASK, Preprocessing(64), Augmentation(flip_x=True, rotation=1), batch_size, seed)


def contents(batch):
    return [each.tolist() for each in (batch.points, batch.targets.boxes, batch.targets.labels, batch.transform.angle)]


def test_a_batch_depends_only_on_the_seed_and_its_step(rooms):
    used = batches_of(rooms)
    in_order = [contents(used[step]) for step in range(6)]
    assert contents(batches_of(rooms)[5]) == in_order[5]
    assert contents(used[0]) == in_order[0] != contents(batches_of(rooms, seed=1)[0])


def test_a_scene_is_drawn_and_moved_afresh_at_each_visit(rooms):
    batches = batches_of(rooms[:1])
    assert not torch.equal(batches[0].points[0], batches[0].points[1])
    assert not torch.equal(batches[0].points, batches[1].points)
    assert not torch.equal(batches[0].transform.angle, batches[1].transform.angle)


def test_each_epoch_visits_every_scene_once_in_a_new_order(rooms):
    batches = batches_of(rooms, batch_size=3)
    visits = [index for step in range(6) for index in batches.scenes_at(step)]
    assert sorted(visits[:8]) == sorted(visits[8:16]) == list(range(8))
    assert visits[:8] != visits[8:16]


def test_no_box_is_lost_and_padding_is_marked():
    batches = batches_of([Scene(XYZ, [BOX] * 300, ["chair"] * 300), Scene(XYZ, [BOX], ["TABLE"])])
    labels = batches[0].targets.labels[np.argsort(batches.scenes_at(0))]
    assert labels.tolist() == [[0] * 300, [1] + [-1] * 299]


def test_other_classes_and_scans_without_points_give_no_targets():
    targets = batches_of([Scene(XYZ, [BOX], ["lamp"]), Scene([], [BOX], ["chair"])])[0].targets
    assert not targets.real.any()
    assert not targets.boxes.any()


def test_boxes_keep_their_points_in_a_scene_far_from_the_origin():
    shift = np.array([512345, 5412345, 300])
    near, far = (batches_of([Scene(XYZ + by, [BOX + np.pad(by, (0, 4))], ["chair"])])[0] for by in (0 * shift, shift))
    inside = ops.points_in_boxes(near.points[..., :3], near.targets.boxes)
    assert inside.any()
    assert torch.equal(ops.points_in_boxes(far.points[..., :3], far.targets.boxes), inside)


def test_instances_follow_their_points_and_are_numbered_below_the_point_count():
    cloud = PointCloud(XYZ, instances=np.where(XYZ[:, 0] > 0, 5000, -1))
    batch = batches_of([Scene(cloud, [BOX], ["chair"])])[0]
    assert torch.equal(batch.targets.instances >= 0, batch.points[..., 0] > 0)
    assert batch.targets.instances.max() < 64
