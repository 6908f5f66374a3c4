"""What a model remembers of its data: enough to know the same scenes again, wherever and however they are named."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

from davnet.config import Config
from davnet.data.splits.sketches import Sketch, sketch_each
from davnet.structures.scene import Scene

type Side = Literal["train", "val", "unused"]


class _Digests(NamedTuple):
    """Digests of a scene's id, boxes and points. Files of format 1 lack the last."""

    name: str
    labels: str
    points: str = ""


class SplitRecord(Config):
    """Which scenes went where. It travels in the model file, so it holds only digests: ``name-labels-points``."""

    train: tuple[str, ...] = ()
    val: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    """Scenes that were left out of training for nearly repeating val's."""
    also_trained: tuple[str, ...] = ()
    """What else the weights have learned from, as in the runs that this one started from."""
    set_aside: bool = True
    """Whether training chose ``val``. If not, the data came divided."""

    @classmethod
    def of(
        cls,
        train: Sequence[Scene],
        val: Sequence[Scene],
        unused: Sequence[Scene] = (),
        digests: Callable[[Scene], str] = lambda _: "",
    ) -> Self:
        """The record of these splits. ``digests`` gives the digest of a scene's points."""

        def marks(scenes: Sequence[Scene]) -> tuple[str, ...]:
            return tuple("-".join(filter(None, _mark(scene, digests(scene)))) for scene in scenes)

        return cls(train=marks(train), val=marks(val), unused=marks(unused))

    def after(self, earlier: "SplitRecord | None") -> Self:
        """This record, plus the scenes that the initial model, with the record ``earlier``, was trained on."""
        trained = {*earlier.also_trained, *earlier.train} if earlier else set()
        return self.replace(also_trained=sorted(trained - set(self.train)))

    def repeated(self, scenes: Sequence[Scene]) -> list[Side] | None:
        """Each scene's split, if training divided exactly these scenes, as it did if a run resumes."""
        sides = {mark[:2]: side for mark, side in self._entries(also_trained=False)}
        marks = [_mark(scene)[:2] for scene in scenes]
        return [sides[mark] for mark in marks] if self.set_aside and sides.keys() == set(marks) else None

    def sides(self, scenes: Sequence[Scene], digests: Sequence[str] | None = None) -> list[Side | None]:
        """Where each scene went, even if renamed or relabelled since. None for a new one.

        Without the ``digests`` of their points, the scans that name and labels do not identify are read.
        """
        entries, marks = self._entries(), [_mark(scene) for scene in scenes]
        by_both = {mark[:2]: side for mark, side in entries}
        # Having no boxes says nothing about which scene it is.
        found = [by_both.get(mark[:2]) if scene.names else None for scene, mark in zip(scenes, marks, strict=True)]
        same_names = any(found)

        if by_points := {mark.points: side for mark, side in entries if mark.points}:
            digests = digests or _digests_of_unknown(scenes, found)
            found = [by_points.get(digest, side) for digest, side in zip(digests, found, strict=True)]

        # A scan that was saved anew has other points, and format 1 recorded none. Their labels still tell.
        uses = Counter(labels for _, labels in by_both)
        by_labels = {mark.labels: side for mark, side in entries if uses[mark.labels] == 1 or not mark.points}
        matches = [
            by_labels.get(mark.labels) if scene.names else None for scene, mark in zip(scenes, marks, strict=True)
        ]
        expected_by_chance = len(scenes) * len(entries) / 16**6
        if sum(map(bool, matches)) > 20 * expected_by_chance:
            found = [side or match for side, match in zip(found, matches, strict=True)]

        by_name = {mark.name: side for mark, side in entries if same_names}
        return [side or by_name.get(mark.name) for side, mark in zip(found, marks, strict=True)]

    def _entries(self, also_trained: bool = True) -> list[tuple[_Digests, Side]]:
        """Train comes last, so that it wins wherever a scene is listed twice."""
        trained = self.train + self.also_trained * also_trained
        marks: dict[Side, tuple[str, ...]] = {"val": self.val, "unused": self.unused, "train": trained}
        return [(_Digests(*mark.split("-")), side) for side in marks for mark in marks[side]]


def on_side(scenes: Sequence[Scene], sides: Sequence[Side | None], wanted: Side | None) -> list[Scene]:
    """The scenes whose entry in ``sides`` is the ``wanted`` split."""
    return [scene for scene, side in zip(scenes, sides, strict=True) if side == wanted]


def id_digest(scene: Scene) -> str:
    """Twelve hexadecimal digits that stand for the scene's id."""
    return hashlib.sha256(scene.id.encode(errors="surrogateescape")).hexdigest()[:12]


def _mark(scene: Scene, points: str = "") -> _Digests:
    return _Digests(id_digest(scene), hashlib.sha256(scene.boxes.round(3).tobytes()).hexdigest()[:6], points)


def _digests_of_unknown(scenes: Sequence[Scene], sides: Sequence[Side | None]) -> list[str]:
    sketches = iter(sketch_each(on_side(scenes, sides, None)))
    found = [None if side else next(sketches) for side in sides]
    return [each.digest if isinstance(each, Sketch) else "" for each in found]
