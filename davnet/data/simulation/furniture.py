"""Furniture of varied shape, made of blocks and upright cylinders.

Each piece stands on z = 0, centred on the z axis, with its front towards +x. Lengths are metres.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from davnet.structures.scene import Floats

type Span = tuple[float, float]


@dataclass(frozen=True)
class Part:
    """A block of a piece of furniture: its span along each axis, in metres in the piece's own frame."""

    x: Span
    y: Span
    z: Span
    round: bool = False
    """The cylinder inside the block, in place of the block."""


def bounds(parts: list[Part]) -> Floats:
    """(3, 2): the low and high end of each axis."""
    spans = np.array([(part.x, part.y, part.z) for part in parts])
    return np.stack([spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)], axis=1)


def _across(width: float) -> Span:
    return -width / 2, width / 2


def _ends(width: float, thickness: float) -> list[Span]:
    return [(-width / 2, thickness - width / 2), (width / 2 - thickness, width / 2)]


def _legs(depth: float, width: float, height: float, thickness: float) -> list[Part]:
    return [Part(x, y, (0, height)) for x in _ends(depth, thickness) for y in _ends(width, thickness)]


def _pedestal(foot: float, height: float) -> list[Part]:
    return [
        Part(_across(0.08), _across(0.08), (0, height), round=True),
        Part(_across(foot), _across(foot), (0, 0.04), round=True),
    ]


def chair(rng: Generator) -> list[Part]:
    """The parts of a chair of random shape."""
    depth, width, seat, height = rng.uniform((0.44, 0.42, 0.42, 0.75), (0.62, 0.62, 0.5, 1.05))
    parts = [
        Part(_across(depth), _across(width), (seat - rng.uniform(0.04, 0.1), seat)),
        Part(_ends(depth, rng.uniform(0.04, 0.08))[0], _across(width), (seat + rng.choice([0, 0.12]), height)),
        *(_legs(depth, width, seat, 0.04) if rng.random() < 0.7 else _pedestal(min(depth, width), seat)),
    ]
    if rng.random() < 0.35:
        parts += [Part(_across(depth), y, (seat + 0.17, seat + 0.22)) for y in _ends(width, 0.05)]
    return parts


def table(rng: Generator) -> list[Part]:
    """The parts of a table of random shape."""
    depth, width, height = rng.uniform((0.6, 0.9, 0.55), (1.0, 1.9, 0.8))
    top = height - rng.uniform(0.03, 0.08), height
    style = rng.random()
    if style < 0.2:
        return [Part(_across(depth + 0.2), _across(depth + 0.2), top, round=True), *_pedestal(0.5, height)]
    sides = [Part(_across(depth), y, (0, height)) for y in _ends(width, 0.04)]
    supports = sides if style < 0.4 else _legs(depth - 0.1, width - 0.1, height, 0.06)
    return [Part(_across(depth), _across(width), top), *supports]


def sofa(rng: Generator) -> list[Part]:
    """The parts of a sofa of random shape."""
    depth, width, seat, height = rng.uniform((0.8, 1.3, 0.38, 0.7), (1.0, 2.3, 0.48, 0.98))
    parts = [
        Part(_across(depth), _across(width), (0, seat)),
        Part(_ends(depth, rng.uniform(0.18, 0.3))[0], _across(width), (0, height)),
    ]
    if rng.random() < 0.8:
        arm_height = seat + rng.uniform(0.12, 0.22)
        parts += [Part(_across(depth), y, (0, arm_height)) for y in _ends(width, rng.uniform(0.12, 0.25))]
    return parts


def bed(rng: Generator) -> list[Part]:
    """The parts of a bed of random shape."""
    length, width, mattress, headboard = rng.uniform((1.9, 0.95, 0.4, 0.75), (2.2, 1.8, 0.62, 1.25))
    head, foot = _ends(length, 0.07)
    pillow = head[1] + 0.05, head[1] + 0.45
    parts = [
        Part(_across(length), _across(width), (rng.choice([0, 0.15]), mattress)),
        Part(head, _across(width), (0, headboard)),
        *(Part(pillow, y, (mattress, mattress + 0.12)) for y in _ends(width - 0.15, min(0.6, width - 0.15))),
    ]
    if rng.random() < 0.3:
        parts.append(Part(foot, _across(width), (0, mattress + 0.12)))
    return parts


def bookshelf(rng: Generator) -> list[Part]:
    """The parts of a bookshelf of random shape."""
    depth, width, height = rng.uniform((0.3, 0.7, 1.3), (0.45, 1.4, 2.0))
    parts = [Part(_ends(depth, 0.02)[0], _across(width), (0, height))]
    parts += [Part(_across(depth), y, (0, height)) for y in _ends(width, 0.03)]
    levels = np.linspace(0, height - 0.03, round(height / rng.uniform(0.32, 0.45)) + 1)
    parts += [Part(_across(depth), _across(width), (level, level + 0.03)) for level in levels]
    for level in levels[:-1]:
        start, end = np.sort(rng.uniform(*_across(width), 2))
        parts.append(Part((-depth / 2, depth / 4), (start, end), (level, level + rng.uniform(0.18, 0.26))))
    return parts


def cabinet(rng: Generator) -> list[Part]:
    """The parts of a cabinet of random shape."""
    depth, width, height = rng.uniform((0.4, 0.5, 0.6), (0.6, 1.3, 1.25))
    clearance = rng.choice([0, 0.12])
    return [
        Part(_across(depth - 0.04), _across(width - 0.04), (clearance, height)),
        Part(_across(depth), _across(width), (height - 0.03, height)),
        *_legs(depth - 0.04, width - 0.04, 0.12, 0.05),
    ]


def clutter(rng: Generator) -> list[Part]:
    """A carton, a bin or a floor lamp: things that are not labelled."""
    if rng.random() < 0.25:
        height = rng.uniform(1.3, 1.7)
        return [
            *_pedestal(0.3, height),
            Part(_across(0.35), _across(0.35), (height - 0.25, height), round=True),
        ]
    depth, width, height = rng.uniform(0.15, 0.42, 3)
    return [Part(_across(depth), _across(width), (0, height), round=rng.random() < 0.5)]


FURNITURE: dict[str, Callable[[Generator], list[Part]]] = {
    maker.__name__: maker for maker in (bed, bookshelf, cabinet, chair, sofa, table)
}
