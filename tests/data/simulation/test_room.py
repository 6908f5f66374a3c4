import numpy as np
import torch

from davnet import ops
from davnet.data import simulate_rooms
from davnet.data.simulation.furniture import FURNITURE
from davnet.structures.boxes import enlarge


def test_a_seed_fixes_the_rooms(rooms):
    again, other = simulate_rooms(2, seed=0)[1], simulate_rooms(2, seed=1)[1]
    np.testing.assert_array_equal(again.scan.xyz, rooms[1].scan.xyz)
    np.testing.assert_array_equal(again.boxes, rooms[1].boxes)
    assert not np.array_equal(other.boxes, again.boxes)


def test_every_kind_of_furniture_appears_and_no_two_pieces_are_alike(rooms):
    assert {name for room in rooms for name in room.names} == set(FURNITURE)
    sizes = np.concatenate([room.boxes[:, 3:6] for room in rooms])
    assert len(np.unique(sizes, axis=0)) == len(sizes)


def test_furniture_stands_apart_on_one_floor(rooms):
    for room in rooms:
        boxes = torch.from_numpy(room.boxes)
        assert ops.box_iou_3d(boxes, boxes).triu(1).max() < 1e-6
        floor = np.percentile(room.scan.xyz[:, 2], 3)
        np.testing.assert_allclose(room.boxes[:, 2] - room.boxes[:, 5] / 2, floor, atol=0.03)


def test_nothing_is_seen_behind_another_point(rooms):
    xyz = rooms[0].scan.xyz
    directions = xyz / np.linalg.norm(xyz, axis=1, keepdims=True)
    assert len(np.unique(directions.round(4), axis=0)) == len(xyz) > 10_000


def test_no_floor_is_seen_under_a_sofa(rooms):
    sofas = [(room, box) for room in rooms for box, name in zip(room.boxes, room.names, strict=True) if name == "sofa"]
    assert sofas
    for room, (x, y, z, dx, dy, dz, yaw) in sofas:
        beneath = torch.tensor([[x, y, z - dz / 2, dx - 0.3, dy - 0.3, 0.3, yaw]], dtype=torch.float64)
        assert not ops.points_in_boxes(torch.from_numpy(room.scan.xyz), beneath).any()


def test_boxes_hold_seen_points_and_reach_beyond_them(rooms):
    seen_shares = []
    for room in rooms:
        inside = ops.points_in_boxes(torch.from_numpy(room.scan.xyz), enlarge(torch.from_numpy(room.boxes), 0.05))
        assert inside.sum(dim=0).min() >= 30
        for box, held in zip(room.boxes, inside.numpy().T, strict=True):
            cos, sin = np.cos(box[6]), np.sin(box[6])
            local = room.scan.xyz[held] @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
            seen_shares.append((np.ptp(local, axis=0) / box[3:6]).min())
    assert min(seen_shares) < 0.5
    assert max(seen_shares) > 0.95
