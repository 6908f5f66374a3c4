"""Finding the surfaces that objects stand on, so that height is measured from the right one.

The lowest points of a scan need not be its floor. They may be reflections under a glossy floor, the ground beside a
table, or another storey. Lengths here are in units of the task's scale, which is about a metre for furniture, and the
private functions take points in order of height.
"""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray

from davnet import ops
from davnet.structures.scene import Floats, Integers, PointCloud

_LAYER = 0.05
"""The thickness of a scanned surface."""
_STRAY_GAP = 6
_LEAST_SHARE = 0.05
"""The smallest share of a scan's points that makes a storey."""
_MOST_UNDERNEATH = 0.2
"""The share of a storey's points that may be reflections."""
_SPARSE = 2.0
"""Reflections lie at least this many times as far apart as the points of real surfaces."""
_LOWEST_STOREY, _THICKEST_SLAB = 1.5, 0.5
_SURVEYED_POINTS = 4000
_FEWEST_POINTS = 200
_CELLS_A_ROW = 2**32


def without_strays(cloud: PointCloud, scale: float) -> PointCloud:
    """Without the points far above or below everything else. ``cloud`` itself if it has none."""
    z, gap = cloud.xyz[:, 2], _STRAY_GAP * scale
    if len(z) == 0 or np.ptp(z) <= gap:
        return cloud
    heights = np.sort(z[:: 1 + len(z) // _SURVEYED_POINTS])
    runs = np.split(heights, np.flatnonzero(np.diff(heights) > gap) + 1)
    # A run of one height is a sensor's mark for a missing value.
    real = [run for run in runs if len(run) >= _LEAST_SHARE * len(heights) and run[0] < run[-1]]
    keep = np.zeros(len(z), bool)
    for run in real:
        keep |= (z >= run[0] - gap) & (z <= run[-1] + gap)
    return cloud if keep.all() or not real else cloud.subset(keep)


def find_storeys(xyz: Floats, scale: float, largest_object: float) -> list[Integers]:
    """The rows of each storey, from its floor up. Empty for a scan of one storey with nothing under its floor.

    ``largest_object`` is in metres. A level surface that is far larger is a floor, and not the top of an object.
    """
    if len(xyz) < _FEWEST_POINTS:
        return []
    some = xyz[:: 1 + len(xyz) // _SURVEYED_POINTS]
    some = some.take(some[:, 2].argsort(), axis=0) / scale
    starts, storeys = _storey_starts(some), list[Integers]()
    for low, high in itertools.pairwise([-np.inf, *starts, np.inf]):
        storey = some[slice(*np.searchsorted(some[:, 2], [low, high]))]
        raised = _raised_floor(storey, largest_object / scale)
        bottom = low if raised is not None else max(low, _underside(storey))
        if not starts and raised is None and bottom == low:
            return []
        rows = np.flatnonzero((xyz[:, 2] >= bottom * scale) & (xyz[:, 2] < high * scale))
        storeys += [rows] if raised is None else [rows[part] for part in _split_level(xyz[rows] / scale, raised)]
    return storeys


def _storey_starts(some: Floats) -> list[float]:
    """The heights that divide whole storeys: where points set in over a wide gap, or suddenly over a room."""
    z, starts = some[:, 2], list[float]()
    fewest, begin = int(_LEAST_SHARE * len(z)), 0
    levels = z[2 * fewest : -2 * fewest : 4]
    sudden = levels[_density(z, levels, 0, 2) > 8 * _density(z, levels, -4, -1)]
    onsets = sudden[np.diff(sudden, prepend=-np.inf) > 2 * _LAYER]
    for level, following in itertools.pairwise([*onsets.tolist(), np.inf]):
        first = int(np.searchsorted(z, level - _LAYER))
        below, above = some[begin:first], some[first:]
        # A ceiling has walls right under it, and a floor of about its own size just over it.
        is_ceiling = (
            level - z[max(0, first - 1)] < 3 * _LAYER
            and following - level < _THICKEST_SLAB
            and 2 * _density(z, following, -1, 3) > _density(z, level, -1, 3)
        )
        if is_ceiling or len(below) < fewest or not (_has_objects(below[:, 2]) and _has_contents(above)):
            continue
        over_gap = level - z[first - 1] > 10 * _LAYER and len(below) > _MOST_UNDERNEATH * len(z)
        is_high = level - below[len(below) // 10, 2] > _LOWEST_STOREY
        if over_gap or (is_high and len(below) > 2 * fewest and _covers(above, below) and _covers(below, above)):
            starts.append(level - _LAYER)
            begin = first
    return starts


def _has_contents(storey: Floats) -> bool:
    """Whether it has objects over a floor, or else upright surfaces. A roof, or a ceiling with lamps, has neither."""
    z = storey[:, 2]
    if not _has_objects(z):
        return False
    if 3 * _density(z, z[len(z) // 100], -1, 2) > 0.25 * len(z):
        return True
    _, lowest, columns = np.unique(_columns(storey, 3 * _LAYER), return_index=True, return_inverse=True)
    return bool((z - z[lowest][columns] > 6 * _LAYER).mean() > 0.15)


def _raised_floor(storey: Floats, largest: float) -> float | None:
    """The height just under the fullest level surface, if that is too broad for an object and is not the lowest."""
    z = storey[:, 2]
    levels = z[z > z[len(z) // 100] + 3 * _LAYER][::8]
    if len(levels) == 0:
        return None
    level = float(levels[_density(z, levels, -1, 1).argmax()])
    first, last = np.searchsorted(z, [level - _LAYER, level + _LAYER])
    is_step = _density(z, level, -1, 1) > 8 * _density(z, level, -5, -2)  # And not part of a slope.
    if last - first < 0.15 * len(z) or not is_step or not _has_objects(z[first:]):
        return None
    # Many objects of one height add up to a large area too, but none of its cells is far from an edge.
    cells = np.unique(_columns(storey[first:last], largest / 4))
    steps = np.outer([-2, -1, 1, 2], [1, _CELLS_A_ROW]).ravel()
    inner_cells = np.isin(cells[:, None] + steps, cells).all(axis=1).sum()
    is_ceiling = len(z) - last < 0.1 * first
    # With little under it, as a ramp or steps, a surface need only be larger than any object.
    is_broad = inner_cells > 12 or (first < 0.12 * len(z) and len(cells) > 2 * 4**2)
    return level - 2 * _LAYER if is_broad and not is_ceiling else None


def _split_level(xyz: Floats, raised: float) -> list[NDArray[np.bool_]]:
    """The points of the floor at ``raised``, and those of the one below it if objects stand there. In any order."""
    z, columns = xyz[:, 2], _columns(xyz, 0.5)
    under, on = z < raised, (z >= raised) & (z < raised + 4 * _LAYER)
    ids, counts = np.unique(columns[under], return_counts=True)
    lower = under | np.isin(columns, np.setdiff1d(ids[counts >= 10], columns[on]))
    heights = np.sort(z[lower])
    has_floor = _density(heights, heights[len(heights) // 100], -1, 2) * 3 > 0.2 * len(heights)
    least_share = _LEAST_SHARE if has_floor else _MOST_UNDERNEATH
    is_storey = len(heights) >= least_share * len(z) and _has_objects(heights)
    is_storey = is_storey and not _covers(xyz[~lower], xyz[under])  # Reflections lie under what they mirror.
    return [~lower, lower] if is_storey else [~under]


def _underside(storey: Floats) -> float:
    """The height under which lie only reflections or a bare lower floor; -inf if the floor is lowest."""
    z = storey[:, 2]
    lowest = float(z[len(z) // 100])
    cuts: list[float] = [-np.inf]

    # A gap with little under it, or with a bare floor that the rest does not stand on.
    for last in np.flatnonzero(np.diff(z[: int(0.9 * len(z))]) > 3 * _LAYER).tolist():
        below, above = storey[: last + 1], storey[last + 1 :]
        is_bare = not _has_objects(below[:, 2])
        outweighs = len(below) > max(2 * _LEAST_SHARE * len(z), 3 * float(_density(z, z[last + 1], 0, 3)))
        is_floor = is_bare and outweighs and _covers(below, above)
        is_lower_floor = is_bare and len(below) < len(above) and z[last + 1] - z[last] > 6 * _LAYER
        if not is_floor and (is_lower_floor or len(below) < _MOST_UNDERNEATH * len(z)):
            cuts.append(z[last + 1])

    # Reflections have no gap above them, but they are sparse, or the floor is a sudden step up from them.
    start = max(lowest, *cuts)
    if 3 * _density(z, start, -1, 2) < 0.03 * len(z):
        levels = z[: int(_MOST_UNDERNEATH * len(z)) : 2]
        under, on, over = _density(z, levels, -4, -1), _density(z, levels, 0, 1), _density(z, levels, 3, 11)
        steps = levels[(on > 20 * under) & (over > 5 * under) & (on > 0.02 * len(z))]
        cut = max(*steps[:1].tolist(), _lowest_dense(storey), start)
        begin, end = np.searchsorted(z, [start, cut - _LAYER])
        # Ground that falls away in the distance is sparse too, but nothing lies over it.
        if end > begin and _covers(storey[end:], storey[begin:end]):
            cuts.append(cut)
    return max(cuts) - _LAYER if max(cuts) > lowest + 3 * _LAYER else -np.inf


def _lowest_dense(storey: Floats) -> float:
    """The lowest height at which most points are as close to their neighbours as those of real surfaces are."""
    low = torch.from_numpy(storey[: len(storey) // 3])[None]
    probes = low[:, ::4]
    spacing = ops.knn(low, probes, min(5, low.shape[1]))[0][0, :, -1].numpy()
    dense = spacing <= _SPARSE * np.median(spacing[len(spacing) // 2 :])
    first = (np.convolve(dense, np.ones(5), "valid") >= 4).argmax()
    return float(probes[0, first + dense[first:].argmax(), 2])


def _density(z: Floats, levels: Floats | float, low: float, high: float) -> Floats:
    """The points in each layer, on average, from ``low`` to ``high`` layers above each of the ``levels``."""
    counts = np.searchsorted(z, levels + high * _LAYER) - np.searchsorted(z, levels + low * _LAYER)
    return np.asarray(counts / (high - low))


def _has_objects(z: Floats) -> bool:
    """Whether the heights are more than one level surface."""
    return len(z) >= 20 and z[-1 - len(z) // 200] - z[len(z) // 200] > 3 * _LAYER


def _covers(these: Floats, those: Floats) -> bool:
    """Whether most of ``those`` points lie over or under some of ``these``."""
    return bool(np.isin(_columns(those, 0.5), _columns(these, 0.5)).mean() > 0.5)


def _columns(xyz: Floats, width: float) -> Integers:
    """A number for each point's square, as seen from above."""
    cells = np.floor(xyz[:, :2] / width).clip(-(2**30), 2**30).astype(np.int64)
    return cells[:, 0] * _CELLS_A_ROW + cells[:, 1]
