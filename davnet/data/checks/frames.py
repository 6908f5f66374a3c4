"""Signs of another unit, or of another up axis."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from davnet.data.geometry import inside
from davnet.data.statistics import typical_side
from davnet.structures.scan_format import METRES, UNIT_NAMES, Axis, ScanFormat, Unit
from davnet.structures.scene import Floats, Scene

_LARGEST_OBJECT = 30
"""In metres: the mean side of a typical one."""


def misplacement(xyz: Floats, boxes: Floats) -> str:
    """The likeliest reason why none of a scan's ``boxes`` holds a point."""
    guesses = {"the labels are in another frame than the scans, or belong to other scans": boxes}
    others = [(f"be in {name}", f"--unit {unit}", ScanFormat(unit=unit)) for unit, name in UNIT_NAMES.items()]
    others += [(f"have {up} up", f"--up {up}", ScanFormat(up=up)) for up in get_args(Axis.__value__)]
    for trait, option, other in others:
        guesses[f"the labels seem to {trait}, unlike the scans; convert them"] = other.our_boxes(boxes)
        guesses[f"the scans seem to {trait}; convert the labels to match, and pass {option}"] = other.their_boxes(boxes)
    some = xyz[:: 1 + len(xyz) // 50_000]

    def share_filled(guess: str) -> float:
        share = float(inside(some, guesses[guess][:200]).any(axis=0).mean())
        return share if share > 0.5 else 0

    return max(guesses, key=share_filled)


def frame_notes(scenes: Sequence[Scene], scan_format: ScanFormat) -> Iterator[str]:
    """For scans and labels that agree with each other, but perhaps not with ``scan_format``."""
    if not any(scene.names for scene in scenes):
        return
    side = typical_side(scenes)
    if side > _LARGEST_OBJECT:
        unit: Unit = "mm" if side * METRES["cm"] > 2 else "cm"
        yield f"a typical object measures {side:,.0f} m; if the files are in {UNIT_NAMES[unit]}, pass --unit {unit}"
    # Objects stand side by side, so their lower faces agree along the axis that points up.
    ends = [scene.boxes[:, :3, None] + scene.boxes[:, 3:6, None] / [-2, 2] for scene in scenes if len(scene.names) > 1]
    if len(ends) >= 3:
        spreads = np.median([each.std(axis=0) for each in ends], axis=0)
        axis, end = np.unravel_index(spreads.argmin(), spreads.shape)
        if 5 * spreads[axis, end] < spreads[2].min():
            direction = scan_format.rotation[axis] * (1 - 2 * end)
            up = "-" * bool(direction.sum() < 0) + "xyz"[np.abs(direction).argmax()]
            yield f"the boxes line up along {up}; if that is the axis that points up, pass --up {up}"
