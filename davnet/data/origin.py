"""Where a labelled box was read from, so that messages can point at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from davnet.data.layouts.listing import readable
from davnet.structures.names import class_name
from davnet.structures.scene import Floats, Scan, Scene


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The K boxes of one file."""

    path: Path
    boxes: Floats
    """(K, 7)"""
    names: Sequence[str]
    rows: Sequence[int]
    """Each box's row in the file, or its number among the objects in JSON, from 1."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", [class_name(name, str(self.path)) for name in self.names])

    def place(self, box: int) -> str:
        """The file and row of box number ``box``, for a message."""
        item = "object" if self.path.suffix.lower() == ".json" else "row"
        return f"{Path(*map(readable, self.path.parts))}, {item} {self.rows[box]}"


class FileScene(Scene):
    """A scene that remembers its label file."""

    def __init__(self, scan: Scan, labels: LabelFile, id: str = "") -> None:
        super().__init__(scan, labels.boxes, labels.names, id)
        self.labels = labels


def place_of(scene: Scene, box: int) -> str:
    """The file and row of a scene's ``box``, if it has them."""
    if isinstance(scene, FileScene) and len(scene.labels.rows) == len(scene.names):
        return scene.labels.place(box)
    return f"box {box + 1} of {readable(scene.id) or 'a scene'}"
