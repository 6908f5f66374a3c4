"""Setting scenes aside for validation, where a data set has no split of its own."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence

from davnet.scene import Scene

VAL_SHARE = 0.2


def digest(scene: Scene) -> str:
    """Stands for the scene's id in a model file, which may be passed on."""
    return hashlib.sha256(scene.id.encode(errors="surrogateescape")).hexdigest()[:12]


def split_scenes(scenes: Sequence[Scene]) -> tuple[list[Scene], list[Scene]]:
    """Train and val. The ids alone seed the choice, so every run on a set gets the same one.

    No class gives more than half of its boxes to val.
    """
    spare = Counter(name.casefold() for scene in scenes for name in scene.names)
    spare = Counter({name: count // 2 for name, count in spare.items()})
    chosen: set[str] = set()
    for scene in sorted(scenes, key=digest):
        own = Counter(name.casefold() for name in scene.names)
        if len(chosen) < int(VAL_SHARE * len(scenes)) and own <= spare:
            chosen.add(scene.id)
            spare -= own
    return [scene for scene in scenes if scene.id not in chosen], [scene for scene in scenes if scene.id in chosen]


def held_out(scenes: Sequence[Scene], digests: Collection[str]) -> list[Scene]:
    """The scenes that a model's training set aside; none if ``scenes`` lack so many that they are another set."""
    wanted = set(digests)
    found = [scene for scene in scenes if digest(scene) in wanted]
    return found if len(found) > len(wanted) / 2 else []
