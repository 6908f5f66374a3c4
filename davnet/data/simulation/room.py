"""Furnishing a room and scanning it."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from davnet import ops
from davnet.data.geometry import turn
from davnet.data.simulation import camera
from davnet.data.simulation.furniture import FURNITURE, Part, bounds, clutter
from davnet.structures.scene import Floats, PointCloud, Scene

WALL_HEIGHT = 2.7
MIN_VISIBLE_POINTS = 30
"""A piece that the camera sees less of gets no box, as a person would give it none."""

_SHARES = {"bed": 0.1, "bookshelf": 0.13, "cabinet": 0.15, "chair": 0.3, "sofa": 0.14, "table": 0.18}
_FREE_STANDING = {"chair", "table", None}


@dataclass(frozen=True, eq=False)
class Piece:
    """A piece of furniture or clutter, placed in a room."""

    name: str | None
    """None for clutter."""
    parts: list[Part]
    box: Floats
    """(7,), in the room's frame: z = 0 on the floor, and the origin in its middle."""


def simulate_rooms(count: int, seed: int = 0) -> list[Scene]:
    """``count`` rooms. Other seeds give other rooms, and a longer list starts with the shorter one."""
    return [simulate_room(np.random.default_rng([seed, i]), f"room-{seed}-{i}") for i in range(count)]


def simulate_room(rng: Generator, id: str = "") -> Scene:
    """About 12,000 points, from a camera at the origin that looks along +y.

    Boxes enclose each whole piece, seen or not, and yaw points to its front.
    """
    room = rng.uniform(4, 6.5, 2)
    bearing = rng.uniform(-np.pi, np.pi)
    eye = np.array([*(0.42 * room * [np.cos(bearing), np.sin(bearing)]), rng.uniform(1.2, 1.7)])
    yaw = bearing + np.pi + rng.uniform(-0.3, 0.3)
    rays = camera.pixel_rays(yaw, pitch=rng.uniform(0.25, 0.45))
    pieces = _furnish(room, eye, rng)

    shell = np.array([[-room[0] / 2, room[0] / 2], [-room[1] / 2, room[1] / 2], [0, WALL_HEIGHT]])
    layers = np.stack([*(_depths(piece, eye, rays) for piece in pieces), camera.block_crossings(shell, eye, rays)[1]])
    depth, returned = camera.measure(layers.min(axis=0), rng)
    seen = np.bincount(layers.argmin(axis=0)[returned], minlength=len(layers))
    labelled = [piece for i, piece in enumerate(pieces) if piece.name and seen[i] >= MIN_VISIBLE_POINTS]

    to_camera = np.pi / 2 - yaw
    boxes = np.array([piece.box for piece in labelled]).reshape(-1, 7)
    boxes[:, :3] = (boxes[:, :3] - eye) @ turn(to_camera).T
    boxes[:, 6] = (boxes[:, 6] + to_camera + np.pi) % (2 * np.pi) - np.pi
    xyz = (rays * depth).T[returned] @ turn(to_camera).T
    return Scene(PointCloud(xyz), boxes, [str(piece.name) for piece in labelled], id)


def _depths(piece: Piece, eye: Floats, rays: Floats) -> Floats:
    to_piece = turn(-piece.box[6])
    return camera.depths(piece.parts, to_piece @ (eye - [*piece.box[:2], 0]), to_piece @ rays)


def _furnish(room: Floats, eye: Floats, rng: Generator) -> list[Piece]:
    names: list[str | None] = rng.choice(list(_SHARES), rng.integers(5, 10), p=list(_SHARES.values())).tolist()
    names += [None] * rng.integers(1, 5)
    occupied = [np.array([*eye[:2], 0, 1.8, 1.8, 1, 0])]  # The photographer's space.
    pieces = []
    for name in names:
        parts = clutter(rng) if name is None else FURNITURE[name](rng)
        size = np.diff(bounds(parts))[:, 0]
        options = _placements(size, room, name in _FREE_STANDING or rng.random() < 0.15, rng)
        overlaps = ops.box_iou_bev(torch.from_numpy(options), torch.from_numpy(np.array(occupied))).numpy()
        free = np.flatnonzero(~overlaps.any(axis=1))
        if len(free):
            pieces.append(Piece(name, parts, options[free[0]]))
            occupied.append(options[free[0]])
    return pieces


def _placements(size: Floats, room: Floats, free_standing: bool, rng: Generator) -> Floats:
    """Candidate boxes (12, 7) within the walls: anywhere, or else with their back to a wall."""
    count = 12
    yaw = rng.uniform(-np.pi, np.pi, count) if free_standing else rng.integers(4, size=count) * np.pi / 2
    front = np.stack([np.cos(yaw), np.sin(yaw)], axis=1)
    reach = (room - np.abs(front) * size[0] - np.abs(front[:, ::-1]) * size[1]) / 2 - 0.03
    place = rng.uniform(-1, 1, (count, 2))
    if not free_standing:
        place = np.where(np.abs(front) > 0.5, -front, place)
    return np.column_stack([place * reach, np.full(count, size[2] / 2), np.tile(size, (count, 1)), yaw])
