"""Setting scenes aside for validation, where a data set has no split of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from davnet.data.splits.similarity import Similarity
from davnet.data.splits.sketches import Sketch, sketch_all
from davnet.data.splits.split_record import Side, SplitRecord, id_digest, on_side
from davnet.structures.names import class_key
from davnet.structures.scene import Scene

__all__ = ["SplitRecord", "choose_sides", "split_scenes"]

VAL_SHARE = 0.2
_LONGEST_STRETCH = 100
"""In frames. A large val is made of several stretches, so that it samples the whole set."""
_SHORTEST_RECORDING = 5


def split_scenes(scenes: Sequence[Scene], earlier: SplitRecord | None = None) -> tuple[list[Scene], list[Scene]]:
    """Train and val, as `choose_sides` divides them."""
    sides = choose_sides(scenes, sketch_all(scenes, occupancy=True), earlier)
    return on_side(scenes, sides, "train"), on_side(scenes, sides, "val")


def choose_sides(scenes: Sequence[Scene], sketches: Sequence[Sketch], earlier: SplitRecord | None) -> list[Side]:
    """Each scene's split. Nothing is drawn at random, so every run on a set gets the same.

    Val keeps the scenes that it had ``earlier``, and takes at most half of a class. It holds no copy or near-duplicate
    of a scene that is trained on, now or earlier.
    """
    if earlier and (same := earlier.repeated(scenes)):
        return same
    before = earlier.sides(scenes, [each.digest for each in sketches]) if earlier else [None] * len(scenes)
    val, unused = _ValChooser(scenes, Similarity(scenes, sketches), before).choose()
    return ["val" if row in val else "unused" if row in unused else "train" for row in range(len(scenes))]


class _ValChooser:
    """Chooses val among scenes, given by index. ``before`` is the split that each had in an earlier run."""

    def __init__(self, scenes: Sequence[Scene], similarity: Similarity, before: Sequence[Side | None]) -> None:
        self.similarity = similarity
        self.count = len(scenes)
        self.wanted = int(VAL_SHARE * len(scenes))
        self.classes = [Counter(class_key(name) for name in scene.names) for scene in scenes]
        self.sizes = [{size.tobytes() for size in scene.boxes[:, 3:6].round(4)} for scene in scenes]
        self.hashes = [id_digest(scene) for scene in scenes]
        self.seen = similarity.duplicates_of([row for row, side in enumerate(before) if side == "train"])
        self.aside = {row for row, side in enumerate(before) if side == "val"} - self.seen

    def choose(self) -> tuple[set[int], set[int]]:
        """Val, and the other scenes that are too like it to be trained on."""
        longest = min(self.wanted, _LONGEST_STRETCH)
        groups = self._in_hash_order(self.similarity.groups(longest))
        first = self._fill(groups, self.wanted)
        # Where a stretch of a recording shows the same objects as the rest of it, a whole recording is better.
        if self._shared(first[0]) > 0.5:
            val, unused = self._fill(self._in_hash_order(self._recordings()), self.count // 3)
            if len(val) > self.wanted / 3 and len(val | unused) <= self.count / 2 and self._shared(val) < 0.5:
                return val, unused
        if len(first[0]) > self.wanted / 2:
            return first
        # The set is a few long chains of near-duplicates. Val takes a whole one, or else a stretch at the end of one.
        stretch = [[row] for row in self.similarity.from_one_end()]
        others = self._fill(sorted(groups, key=len), self.count // 2), self._fill(stretch, self.wanted)
        usable = [
            (val, unused)
            for val, unused in others
            if len(val) > len(first[0]) and len(val) + len(unused) <= 2 / 3 * self.count
        ]
        return min(usable, key=lambda each: len(each[0]) + len(each[1]), default=first)

    def _in_hash_order(self, groups: Iterable[list[int]]) -> list[list[int]]:
        return sorted(groups, key=lambda rows: min(self.hashes[row] for row in rows))

    def _recordings(self) -> Iterator[list[int]]:
        """Groups of scenes that share tracked objects. Such an object has the very same size in each frame."""
        rows_with = defaultdict[bytes, list[int]](list)
        for row, sizes in enumerate(self.sizes):
            for size in sizes:
                rows_with[size].append(row)
        while rows_with:
            rows, waiting = set[int](), [next(iter(rows_with))]
            while waiting:
                new = set(rows_with.pop(waiting.pop(), ())) - rows
                rows |= new
                waiting += [size for row in new for size in self.sizes[row]]
            if len(rows) >= _SHORTEST_RECORDING:
                yield sorted(rows)

    def _shared(self, val: set[int]) -> float:
        """The share of val's boxes whose very size is also in another scene, as that of a tracked object is."""
        others = {size for row in range(self.count) if row not in val for size in self.sizes[row]}
        found = [size in others for row in val for size in self.sizes[row]]
        return sum(found) / max(len(found), 1)

    def _fill(self, groups: Sequence[Sequence[int]], most: int) -> tuple[set[int], set[int]]:
        val = set[int]()
        spare = Counter({name: count // 2 for name, count in self._boxes(range(self.count)).items()})
        unseen = [rows for rows in groups if self.seen.isdisjoint(rows)]
        # What was in val stays there, even where a chain leads from it to scenes that were trained on.
        kept = [[row] for row in sorted(self.aside, key=self.hashes.__getitem__)]
        for rows in [*kept, *sorted(unseen, key=self.aside.isdisjoint)]:
            new = set(rows) - val
            boxes = self._boxes(new)
            if len(val) < self.wanted and len(val) + len(new) <= most and boxes <= spare:
                val |= new
                spare -= boxes
        return val, self.similarity.duplicates_of(sorted(val)) - val

    def _boxes(self, rows: Iterable[int]) -> Counter[str]:
        return Counter(name for row in rows for name in self.classes[row].elements())
