"""KITTI's label and result files."""

import re
import warnings
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from davnet.data.fields import as_number, check_no_error_value
from davnet.errors import InputError
from davnet.files import BLANK, atomic_write, read_lines
from davnet.structures.scene import Floats

_LAYOUT = "type truncation occlusion alpha left top right bottom h w l x y z ry"
_SEPARATORS = re.compile(r'[\s,;"]+')


@dataclass(frozen=True, eq=False)
class KittiObjects:
    """The K rows of one file, in KITTI's own conventions. `Camera` converts them to and from ours."""

    names: NDArray[np.str_]
    """(K,)"""
    table: Floats
    """(K, 15): the columns after the type, then a score, which is 0 for labels."""
    rows: tuple[int, ...] = ()
    """Each one's row, if they were read from a file."""

    @property
    def truncation(self) -> Floats:
        """(K,): the share of each object that lies outside the image."""
        return self.table[:, 0]

    @property
    def occlusion(self) -> Floats:
        """(K,): 0 for fully visible, 1 for partly and 2 for largely occluded, and 3 for unknown."""
        return self.table[:, 1]

    @property
    def alpha(self) -> Floats:
        """The heading as the camera sees it, in radians."""
        return self.table[:, 2]

    @property
    def image_boxes(self) -> Floats:
        """(K, 4): left, top, right and bottom, in pixels."""
        return self.table[:, 3:7]

    @property
    def camera_boxes(self) -> Floats:
        """(K, 7): height, width, length, the bottom centre in the rectified camera's frame, and the turn about y."""
        return self.table[:, 7:14]

    @property
    def scores(self) -> Floats:
        """(K,): zeros for labels."""
        return self.table[:, 14]

    @property
    def are_results(self) -> bool:
        """Whether a model wrote them all: they have scores, and neither truncation nor occlusion."""
        return bool((self.table[:, :2] == -1).all() and ((self.scores > 0) & (self.scores < 1)).any())

    def named(self, *names: str) -> NDArray[np.bool_]:
        """(K,): which are of one of these types, in any letter case."""
        return np.isin(np.char.lower(self.names), [name.lower() for name in names])

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        """The objects that the mask ``keep`` (K,) selects."""
        return replace(self, names=self.names[keep], table=self.table[keep], rows=tuple(compress(self.rows, keep)))

    @classmethod
    def from_file(cls, path: Path, scored: bool = False) -> Self:
        """Read labels, or results if ``scored``. An object with no 3D box becomes a ``DontCare`` region."""
        names: list[str] = []
        table, rows, image_only = [], [], []
        for number, line in read_lines(path):
            name, *fields = _SEPARATORS.split(line.strip(' \t,;"'))
            try:
                check_no_error_value(line)
                if line.startswith("#") or (not names and _is_heading(fields)):
                    continue
                values = _numbers(fields, scored)
                if min(values[7:10]) <= 0 and name.lower() != "dontcare":
                    if scored or not _is_image_only(values):
                        raise ValueError("a box's sizes must be above zero")
                    name = "DontCare"
                    image_only.append(number)
            except ValueError as error:
                layout = _LAYOUT + " score" * scored
                raise InputError(f"{path}, row {number}: {error}; expected {layout}, got {line[:200]!r}") from None
            names.append(name)
            table.append(values)
            rows.append(number)
        if image_only:
            warnings.warn(
                f"{path}, row {', '.join(map(str, image_only))}: labelled in the image alone, and read as DontCare",
                stacklevel=2,
            )
        return cls(np.array(names, dtype=np.str_), np.array(table).reshape(-1, 15), tuple(rows))

    def write(self, path: Path) -> None:
        """Write a result file. A type is one word there, so spaces in a name become underscores."""
        with atomic_write(path) as file:
            for name, (truncation, occlusion, *rest, score) in zip(self.names, self.table.tolist(), strict=True):
                numbers = " ".join(f"{value:.4f}" for value in rest)
                file.write(
                    f"{_SEPARATORS.sub('_', name)} {truncation:g} {occlusion:g} {numbers} {score:.8g}\n".encode()
                )


def is_row(line: str) -> bool:
    """Whether ``line`` is in KITTI's format. Our own rows start with a number, and are far shorter."""
    name, *fields = _SEPARATORS.split(line.strip(BLANK))
    return sum(as_number(field) is not None for field in fields) >= 14 and as_number(name) is None


def is_result_file(path: Path) -> bool:
    """Whether the file has KITTI's rows rather than our detections, whatever the classes are called."""
    return all(len(_SEPARATORS.split(line)) >= 15 for _, line in read_lines(path)[-1:])


def _is_heading(fields: list[str]) -> bool:
    """From all but a line's first word. A word and then only numbers is a row that was cut short."""
    numbers = sum(as_number(field) is not None for field in fields)
    return numbers < 2 or numbers < min(4, len(fields))


def _numbers(fields: list[str], scored: bool) -> list[float]:
    if len(fields) not in ((15,) if scored else (14, 15)):
        raise ValueError(f"the row has {1 + len(fields)} fields")
    values = [*map(float, fields), 0.0][:15]
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return values


def _is_image_only(values: list[float]) -> bool:
    """Tools write 0 or -1 for all three sizes of such an object."""
    left, top, right, bottom, *sizes = values[3:10]
    return max(sizes) <= 0 and right > left and bottom > top
