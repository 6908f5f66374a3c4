"""What a data set holds, and what looks wrong with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from rich.table import Table
from rich.text import Text

from davnet.data import read_points
from davnet.data.checks.fit import Fit, fits, likely_mistake
from davnet.data.checks.frames import frame_notes, misplacement
from davnet.data.checks.yaws import lie_across, lost_yaws, share_one_yaw
from davnet.data.layouts.listing import readable, some_of
from davnet.data.statistics import FURNITURE_SIDE, class_names, typical_side
from davnet.data.transforms.storeys import without_strays
from davnet.errors import InputError
from davnet.structures.names import class_key
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Floats, Integers, Scene

_CONVINCING = 3
"""In standard errors. Less evidence for a mistake only gives a note."""
_MOST_LISTED = 20


@dataclass(frozen=True)
class ClassStatistics:
    """How many boxes one class has, their size, their points, and how many of them are empty."""

    boxes: int
    size: tuple[float, ...]
    """The median, in metres."""
    points: tuple[int, int]
    """In a box: the fewest, and the median."""
    empty: int


@dataclass(frozen=True)
class Findings:
    """What `davnet.check` found. ``rich.print`` shows it as a table with notes and faults."""

    points: list[int]
    """Of each scan that was read."""
    classes: dict[str, ClassStatistics]
    faults: list[str]
    """What would make training fail, or learn the wrong thing."""
    notes: list[str]
    splits: dict[str, int] = field(default_factory=dict)

    def __rich_console__(self, *_: object) -> Iterator[Table | Text]:
        if self.splits:
            yield Text("Scenes: " + ", ".join(f"{count} in {split}" for split, count in self.splits.items()))
        if self.points:
            yield Text(f"Read {len(self.points)} scans, of {min(self.points):,} to {max(self.points):,} points.")
        table = Table("class")
        for heading in ("boxes", "median\ndx dy dz, m", "fewest\npoints", "median\npoints", "empty"):
            table.add_column(heading, justify="right")
        for name, facts in self.classes.items():
            size = " ".join(f"{side:.2f}" for side in facts.size)
            table.add_row(Text(name), str(facts.boxes), size, *map(str, facts.points), str(facts.empty))
        yield table
        for kind, style, messages in (("note", "yellow", self.notes), ("fault", "red", self.faults)):
            yield from (Text.assemble((f"{kind}: ", style), _printable(each)) for each in messages[:_MOST_LISTED])
            if len(messages) > _MOST_LISTED:
                yield Text(f"... and {len(messages) - _MOST_LISTED} more {kind}s")


def examine(scenes: Sequence[Scene], scan_format: ScanFormat = STANDARD) -> Findings:
    """``scan_format`` is what the scenes were read with, and only shapes the advice."""
    read: list[Scene] = []
    points, faults, measured, misplaced = [], [], list[Fit](), []
    dropped, strays, across = list[tuple[str, int]](), list[tuple[str, int]](), list[bool]()
    scale = typical_side(scenes) / FURNITURE_SIDE if any(scene.names for scene in scenes) else 1.0
    unturned = share_one_yaw(scenes)
    for given in scenes:
        scene = given.fetch()
        try:
            cloud = read_points(scene.scan)
        except InputError as error:
            faults.append(str(error))
            continue
        xyz = without_strays(cloud, scale).xyz
        dropped.append((scene.id, cloud.dropped))
        strays.append((scene.id, len(cloud) - len(xyz)))
        own = list(fits(xyz, scene.boxes))
        if unturned:
            across += lie_across(xyz, scene.boxes)
        if len(xyz) and own and not any(fit.points for fit in own):
            misplaced.append(misplacement(xyz, scene.boxes))
        # The points of a data set's item are not kept.
        read.append(scene if scene is given else Scene((), scene.boxes, scene.names, scene.id))
        points.append(len(cloud))
        measured += own

    boxes = np.vstack([np.empty((0, 7)), *(scene.boxes for scene in read)])
    held = np.array([fit.points for fit in measured], dtype=np.int64)
    notes = [*_empty_boxes(read, held), *frame_notes(read, scan_format)]
    notes += _left_out(strays, "stray points far above or below the rest")
    notes += _left_out(dropped, "rows with no return, or that are not finite")
    for problem in lost_yaws(across):
        (faults if problem.is_fault else notes).append(problem.message)
    if bare := sum(not scene.names for scene in read):
        notes.append(f"{bare} of {len(read)} scans have no boxes, and are learned as background")
    suspicion = likely_mistake(boxes, measured)
    convincing = suspicion is not None and suspicion.evidence >= _CONVINCING
    if read and bare == len(read):
        faults.append(f"none of the {len(read)} scenes has a box, so there is nothing to learn")
    elif len(misplaced) > (len(read) - bare) / 2 and not convincing:
        faults.append(f"in {len(misplaced)} scans no box holds a point: {max(misplaced, key=misplaced.count)}")
    elif suspicion:
        opening = "the labels do not fit their points. Most likely" if convincing else "perhaps"
        (faults if convincing else notes).append(f"{opening} {suspicion.description}")
    elif len(held) >= 10 and (held == 0).mean() > 0.08 and not _outline_objects(measured):
        faults.append("many boxes are empty, and the rest outline nothing: the labels may belong to other scans")
    return Findings(
        points, _class_statistics([name for scene in read for name in scene.names], boxes, held), faults, notes
    )


def _printable(message: str) -> str:
    """The bytes of a file name that is not UTF-8 become escapes, which any terminal can show."""
    return message.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _left_out(counts: list[tuple[str, int]], what: str) -> Iterator[str]:
    """From each scan's id and its number of such points."""
    if scans := [f"{readable(scan)} ({count:,})" for scan, count in counts if count]:
        total = sum(count for _, count in counts)
        yield f"{len(scans)} scans have {what}, {total:,} in all, which are left out: {some_of(scans, 20)}"


def _outline_objects(measured: Sequence[Fit]) -> bool:
    contrasts = [fit.contrast for fit in measured if not np.isnan(fit.contrast)]
    return not contrasts or bool(np.mean(contrasts) > 0.1)


def _class_statistics(names: list[str], boxes: Floats, held: Integers) -> dict[str, ClassStatistics]:
    keys, facts = np.array([class_key(name) for name in names]), {}
    for name in class_names(names):
        own = keys == class_key(name)
        size, points = np.median(boxes[own, 3:6], axis=0), (int(held[own].min()), int(np.median(held[own])))
        facts[name] = ClassStatistics(int(own.sum()), tuple(size.tolist()), points, int((held[own] == 0).sum()))
    return facts


def _empty_boxes(scenes: Sequence[Scene], held: Integers) -> Iterator[str]:
    places = [f"box {row} ({name}) of {scene.id}" for scene in scenes for row, name in enumerate(scene.names, start=1)]
    if empty := [places[i] for i in np.flatnonzero(held == 0)]:
        yield f"{len(empty)} boxes are empty: {', '.join(empty[:5])}{', ...' * (len(empty) > 5)}"
