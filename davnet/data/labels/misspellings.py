"""Rare classes that are most likely a common one, mistyped."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from davnet.data.layouts.listing import some_of
from davnet.data.origin import place_of
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, Scene

type Member = tuple[Scene, int]
"""A scene, and the index of one of its boxes."""

_RARE, _VERY_RARE = 1 / 3, 1 / 8
"""The boxes of a misspelling, as a share of those of the right one."""
_SIZE_MARGIN = 1.5


@dataclass(frozen=True)
class Misspelling:
    """A class ``name`` that was probably ``meant`` as another, and the files and rows that it is in."""

    name: str
    meant: str
    places: list[str]
    certain: bool
    """Whether it is far rarer than what it resembles, and its boxes have that class's size."""

    def __str__(self) -> str:
        likely = "is most likely" if self.certain else "may be"
        return f"{some_of(self.places)}: the class {self.name!r} {likely} a misspelling of {self.meant!r}"


def by_class(scenes: Sequence[Scene]) -> dict[str, list[Member]]:
    """Each class's boxes, under the key that its spellings share."""
    members = defaultdict(list)
    for scene in scenes:
        for box, name in enumerate(scene.names):
            members[class_key(name)].append((scene, box))
    return dict(members)


def name_of(members: Sequence[Member]) -> str:
    """The class as its first box spells it."""
    scene, box = members[0]
    return scene.names[box]


def boxes_of(members: Sequence[Member]) -> Floats:
    """(K, 7): the members' boxes."""
    return np.array([scene.boxes[box] for scene, box in members])


def sides(boxes: Floats) -> Floats:
    """(K, 3): the longer and the shorter side as seen from above, and the height. Yaw does not change them."""
    return np.column_stack([boxes[:, 3:5].max(axis=1), boxes[:, 3:5].min(axis=1), boxes[:, 5]])


def misspellings(scenes: Sequence[Scene]) -> list[Misspelling]:
    """The rare classes whose names nearly match a common one's, and whose boxes have its size."""
    classes = by_class(scenes)
    commonest_first = sorted(classes, key=lambda key: -len(classes[key]))
    words = {key: re.findall(r"[^\W_]+", key) for key in classes}
    found = []
    for key, own in classes.items():
        for other in commonest_first:
            theirs = classes[other]
            if len(own) > _RARE * len(theirs):
                break
            mistyped = _is_mistyped(words[key], words[other])
            if not mistyped and not (key.endswith(f" {other}") and _lacks_yaw(own, theirs)):
                continue
            # A real class with a like name, as "cart" beside "car", mostly has another size.
            if _same_size(boxes_of(own), boxes_of(theirs)):
                places = [place_of(*member) for member in own]
                certain = mistyped and len(own) <= _VERY_RARE * len(theirs)
                found.append(Misspelling(name_of(own), name_of(theirs), places, certain))
                break
    return found


def _is_mistyped(words: list[str], right: list[str]) -> bool:
    typed, meant = "".join(words), "".join(right)
    if typed == meant:
        return bool(typed)
    # Variants are often told apart by a number or a letter, as "box1" and "box2", or "bin a" and "bin b". In scripts
    # without letter case, one character is often a whole word.
    variants = re.findall(r"\d+", typed) != re.findall(r"\d+", meant) and not re.search(r"\d\D", typed)
    variants |= all(len(word) == 1 for word in set(words) ^ set(right))
    if variants or len(meant) < 3 or meant.upper() == meant:
        return False
    return _within_edits(typed, meant, 1 + (min(len(typed), len(meant)) >= 10))


def _within_edits(a: str, b: str, edits: int) -> bool:
    """Whether so many edits turn ``a`` into ``b``. An edit adds, drops or changes a letter, or swaps two."""
    if a == b:
        return True
    if edits == 0 or abs(len(a) - len(b)) > edits:
        return False
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *[(a[2:], b[2:])] * (a[:2] == b[:2][::-1])]
    return any(_within_edits(*rest, edits - 1) for rest in rests)


def _lacks_yaw(own: Sequence[Member], theirs: Sequence[Member]) -> bool:
    """As when a word stands in the yaw's place, and is read as the start of the name."""
    return not boxes_of(own)[:, 6].any() and bool(boxes_of(theirs)[:, 6].any())


def _same_size(own: Floats, theirs: Floats) -> bool:
    typical, usual = np.median(sides(own), axis=0), sides(theirs)
    return bool(((typical > usual.min(axis=0) / _SIZE_MARGIN) & (typical < usual.max(axis=0) * _SIZE_MARGIN)).all())
