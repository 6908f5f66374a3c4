"""Setting scenes aside for validation, where a data set has no split of its own."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Self

from davnet.config import Config
from davnet.scene import Scene

VAL_SHARE = 0.2


class SplitRecord(Config):
    """Which scenes went where. It travels in the model file, so it holds digests: of each id, and of its labels."""

    train: tuple[str, ...] = ()
    val: tuple[str, ...] = ()

    @classmethod
    def of(cls, train: Sequence[Scene], val: Sequence[Scene]) -> Self:
        return cls(train=tuple(map(_mark, train)), val=tuple(map(_mark, val)))

    def divide(self, scenes: Sequence[Scene]) -> tuple[list[Scene], list[Scene]]:
        """Those of ``scenes`` that went to train and to val, even if relabelled since. None, of another set."""
        if {*self.train, *self.val}.isdisjoint(_mark(scene) for scene in scenes if scene.names):
            return [], []
        train, val = ({mark.partition("-")[0] for mark in marks} for marks in (self.train, self.val))
        return [each for each in scenes if _id_digest(each) in train], [
            each for each in scenes if _id_digest(each) in val
        ]


def split_scenes(scenes: Sequence[Scene], earlier: SplitRecord | None = None) -> tuple[list[Scene], list[Scene]]:
    """Train and val. The ids alone seed the choice, so every run on a set gets the same one.

    Val keeps the scenes that it had ``earlier``, gets none trained on then, and takes at most half of a class.
    """
    trained, aside = earlier.divide(scenes) if earlier else ([], [])
    counts = Counter(name.casefold() for scene in scenes for name in scene.names)
    spare = Counter({name: count // 2 for name, count in counts.items()})
    chosen, barred = set[str](), {scene.id for scene in trained}
    for scene in [*aside, *sorted(scenes, key=_id_digest)]:
        own = Counter(name.casefold() for name in scene.names)
        if len(chosen) < int(VAL_SHARE * len(scenes)) and scene.id not in barred and own <= spare:
            chosen.add(scene.id)
            barred.add(scene.id)
            spare -= own
    return [scene for scene in scenes if scene.id not in chosen], [scene for scene in scenes if scene.id in chosen]


def _id_digest(scene: Scene) -> str:
    return hashlib.sha256(scene.id.encode(errors="surrogateescape")).hexdigest()[:12]


def _mark(scene: Scene) -> str:
    return f"{_id_digest(scene)}-{hashlib.sha256(scene.boxes.round(3).tobytes()).hexdigest()[:6]}"
