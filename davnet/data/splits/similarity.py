"""Which scenes of a set show the same thing: copies, near-duplicates, and consecutive frames of a recording."""

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from davnet.data.splits.sketches import Sketch
from davnet.structures.scene import Integers, Scene

_DUPLICATE = 0.7, 0.85
"""The least similarity of near-duplicates, in a varied set and in one whose scenes are all similar.

A real scan that is moved by a tenth of an object's side keeps 0.75 to 0.9. Unrelated ones have 0 to 0.5.
"""
_RELATED = 0.4
"""Above what is usual in the set."""
_WINDOW = 7
"""How many pairs of neighbours, in order of name, it takes to tell a recording from chance."""
_ROWS_AT_ONCE = 256


class Similarity:
    """Scenes are alike as far as both their scans and their objects fill the same places.

    The scans alone would not do, since a fixed sensor sees the same background in all of them. Scenes are known here
    by their index in ``scenes``, and their ``sketches`` need their occupancy.
    """

    def __init__(self, scenes: Sequence[Scene], sketches: Sequence[Sketch]) -> None:
        self._scans, self._objects = np.stack([np.asarray(each.occupancy) for each in sketches], axis=1)
        self._without_objects = ~self._objects.any(axis=1)
        self._content = np.unique([each.digest or f"#{i}" for i, each in enumerate(sketches)], return_inverse=True)[1]
        self.order = sorted(range(len(scenes)), key=lambda i: _natural(scenes[i].id))
        """By name, with frame9 before frame10."""
        sample = self._compare(self.order[:: 1 + len(scenes) // _ROWS_AT_ONCE])
        usual = float(np.median([np.median(similarity) for _, similarity, _ in sample]))
        self._duplicate = float(np.interp(usual, (0.1, 0.4), _DUPLICATE))
        self._related = min(usual + _RELATED, self._duplicate)
        self._chains = np.arange(len(scenes))
        self._links = list(_same_objects(scenes))
        self._compare_all()

    def duplicates_of(self, rows: Sequence[int]) -> set[int]:
        """The scenes ``rows``, and their copies and near-duplicates."""
        found = np.zeros(len(self.order), bool)
        for _, similarity, _ in self._compare(rows):
            found |= similarity >= self._duplicate
        return set(np.flatnonzero(found).tolist())

    def groups(self, largest: int) -> list[list[int]]:
        """All scenes, with related ones joined, closest first, into groups of at most ``largest``.

        No scene is parted from its near-duplicates, however large that makes its group.
        """
        group_of = self._chains.tolist()
        members = defaultdict[int, list[int]](list)
        for row, group in enumerate(group_of):
            members[group].append(row)
        for _, first, second in sorted(self._links, reverse=True):
            kept, joined = group_of[first], group_of[second]
            if kept != joined and len(members[kept]) + len(members[joined]) <= largest:
                for row in members.pop(joined):
                    group_of[row] = kept
                    members[kept].append(row)
        return list(members.values())

    def from_one_end(self) -> list[int]:
        """All scenes, from the last by name, each followed by the one that is closest to those before."""
        neighbours = defaultdict[int, list[tuple[float, int]]](list)
        for closeness, first, second in self._links:
            neighbours[first].append((-closeness, second))
            neighbours[second].append((-closeness, first))
        waiting = [(2.0 + i, row) for i, row in enumerate(reversed(self.order))]  # After any link.
        reached = dict[int, None]()
        while waiting:
            if (row := heapq.heappop(waiting)[1]) not in reached:
                reached[row] = None
                for each in neighbours[row]:
                    heapq.heappush(waiting, each)
        return list(reached)

    def _compare_all(self) -> None:
        following = dict(itertools.pairwise(self.order))
        steps, stands_out = [], []
        for row, similarity, mean_similarity in self._compare(self.order):
            chains = self._chains[similarity >= self._duplicate]
            if (chains != self._chains[row]).any():
                self._chains[np.isin(self._chains, chains)] = self._chains[row]
            similarity[row] = mean_similarity[row] = -1
            for other in np.argpartition(similarity, -min(2, len(similarity)))[-2:].tolist():
                if similarity[other] >= self._related:
                    self._links.append((float(mean_similarity[other]), row, other))
            if (after := following.get(row)) is not None:
                steps.append((float(mean_similarity[after]), row, after))
                stands_out.append((mean_similarity >= mean_similarity[after]).sum() <= max(2, len(similarity) / 10))
        # A moving sensor's frames overlap too little to be duplicates, but each is among the most like the one before.
        for i, step in enumerate(steps):
            start = max(0, min(i - _WINDOW // 2, len(steps) - _WINDOW))
            if sum(stands_out[start : start + _WINDOW]) > _WINDOW / 2:
                self._links.append(step)

    def _compare(self, rows: Sequence[int]) -> Iterator[tuple[int, NDArray[np.float32], NDArray[np.float32]]]:
        """Each row, with the lesser and the mean of its scan's and its objects' similarity to every scene's."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some: Integers = np.array(rows[start : start + _ROWS_AT_ONCE])
            scans, objects = self._scans[some] @ self._scans.T, self._objects[some] @ self._objects.T
            np.copyto(objects, scans, where=self._without_objects[some, None] & self._without_objects)
            lesser = np.where(self._content[some, None] == self._content, 1, np.minimum(scans, objects))
            yield from zip(some.tolist(), lesser, (scans + objects) / 2, strict=True)


def _same_objects(scenes: Sequence[Scene]) -> Iterator[tuple[float, int, int]]:
    """Links between scenes whose boxes have the very same sizes, as in turned copies or along an object's track."""
    by_sizes = defaultdict[bytes, list[int]](list)
    for row, scene in enumerate(scenes):
        if scene.names:
            by_sizes[np.sort(scene.boxes[:, 3:6].round(4), axis=None).tobytes()].append(row)
    for rows in by_sizes.values():
        if len(rows) <= len(scenes) / 4:  # Any more, and these are a product's standard sizes.
            yield from ((_RELATED, *pair) for pair in itertools.pairwise(rows))


def _natural(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]
