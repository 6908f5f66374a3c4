"""Problems in the labels that show without reading a scan."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from davnet.data.labels.misspellings import Member, boxes_of, by_class, misspellings, name_of, sides
from davnet.data.layouts.listing import some_of
from davnet.data.origin import place_of
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, Scene

_ODD, _ABSURD = 6, 20
"""How many times its class's median a side is. Real furniture reaches 5, and a slipped decimal point gives 10."""
_FEWEST_TO_COMPARE = 3
_LARGEST_YAW = 9.5
"""A turn and a half, which converting from another convention may give."""
_VEHICLES = "car", "van", "truck", "bus", "tram"


class LabelProblem(NamedTuple):
    """Something wrong in the labels. A fault stops training; anything else is a warning."""

    message: str
    is_fault: bool


def label_faults(train: Sequence[Scene], val: Sequence[Scene]) -> list[str]:
    """The problems in the labels that should stop a run. The others are given as warnings."""
    problems = list(label_problems(train, val))
    for problem in problems:
        if not problem.is_fault:
            warnings.warn(problem.message, stacklevel=2)
    return [problem.message for problem in problems if problem.is_fault]


def label_problems(train: Sequence[Scene], val: Sequence[Scene]) -> Iterator[LabelProblem]:
    """Misspelt classes, classes that are only in val, and implausible sizes and yaws."""
    scenes = [*train, *val]
    misspelt = misspellings(scenes)
    yield from (LabelProblem(f"{each}; correct it", each.certain) for each in misspelt)
    learned = by_class(train).keys() | {class_key(each.name) for each in misspelt if each.certain}
    for key, members in by_class(val).items():
        if train and key not in learned:
            places = some_of([place_of(*member) for member in members])
            yield LabelProblem(f"{places}: the class {name_of(members)!r} is only in val, so it will score 0", False)
    classes = by_class(scenes)
    yield from _vehicles_on_end(classes)
    yield from _odd_sizes(classes)
    yield from _odd_yaws(scenes)


def _vehicles_on_end(classes: dict[str, list[Member]]) -> Iterator[LabelProblem]:
    """Vehicles far taller than long. KITTI's rows give the height first, which is easily missed."""
    for members in (classes[key] for key in _VEHICLES if key in classes):
        length, _, height = np.median(sides(boxes_of(members)), axis=0)
        if height > 1.5 * length:
            message = (
                f"{place_of(*members[0])}: a typical {name_of(members)!r} is {height:.1f} m tall and {length:.1f} m "
                "long, so length and height are swapped (KITTI's rows give height, width, length; ours give length "
                "first), or z is not up"
            )
            yield LabelProblem(message, True)
            return


def _odd_sizes(classes: dict[str, list[Member]]) -> Iterator[LabelProblem]:
    sizes = {key: sides(boxes_of(members)) for key, members in classes.items()}
    everything = np.vstack([np.empty((0, 3)), *sizes.values()])
    if len(everything) < _FEWEST_TO_COMPARE:
        return
    longest = np.percentile(everything.max(axis=1), 90, method="lower")
    found: dict[bool, list[str]] = {True: [], False: []}
    for key, members in classes.items():
        own = sizes[key]
        if len(own) >= _FEWEST_TO_COMPARE:
            larger, smaller = _excess(own), _shortfall(own)
            odd, absurd = np.maximum(larger, smaller) > _ODD, larger > _ABSURD
            usual = f"a typical one is {_metres(np.median(boxes_of(members), axis=0))}"
        else:
            odd, absurd = own.max(axis=1) > 2 * _ODD * longest, np.zeros(len(own), bool)
            usual = f"few objects exceed {longest:.3g} m"
        for i in np.flatnonzero(odd):
            scene, box = members[i]
            size = _metres(scene.boxes[box])
            found[bool(absurd[i])].append(f"{place_of(scene, box)}: this {scene.names[box]!r} is {size}, and {usual}")
    for is_fault, boxes in found.items():
        if boxes:
            yield LabelProblem(f"{some_of(boxes)}; look for a slipped decimal point", is_fault)


def _odd_yaws(scenes: Sequence[Scene]) -> Iterator[LabelProblem]:
    """A few yaws beyond a turn and a half. If many are, all are in degrees, which `likely_mistake` reports."""
    yaws = [(scene, box, yaw) for scene in scenes for box, yaw in enumerate(scene.boxes[:, 6].tolist())]
    odd = [f"{place_of(scene, box)}: the yaw is {yaw:g}" for scene, box, yaw in yaws if abs(yaw) > _LARGEST_YAW]
    if 0 < len(odd) <= len(yaws) / 4:
        yield LabelProblem(
            f"{some_of(odd)}; yaws are in radians, so look for degrees or a slipped decimal point", False
        )


def _excess(sizes: Floats) -> Floats:
    """(K,): how many times the median each box's most unusual side is. Less in a class whose sizes vary widely."""
    median, high = np.percentile(sizes, [50, 90], axis=0, method="lower")
    return np.asarray((sizes / np.maximum(median, high / 2)).max(axis=1))


def _shortfall(sizes: Floats) -> Floats:
    """(K,): the reverse, against the small ones of the class, since boxes around what is visible are often thin."""
    return np.asarray((np.percentile(sizes, 10, axis=0, method="higher") / sizes).max(axis=1))


def _metres(box: Floats) -> str:
    return " by ".join(f"{side:.3g}" for side in box[3:6]) + " m"
