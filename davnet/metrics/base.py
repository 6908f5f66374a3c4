"""The family of metrics, and what they return."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, override

from rich.table import Table
from rich.text import Text

from davnet.config import ComponentConfig
from davnet.structures.detections import Detections
from davnet.structures.scene import Scene


class Scores(ABC):
    """A metric's result. `rich.print` shows it as a table."""

    @abstractmethod
    def headline(self) -> dict[str, float]:
        """The main figures, which training logs and callbacks see. The first is monitored by default."""

    def as_dict(self) -> dict[str, Any]:
        """Every figure, in types that JSON can hold."""
        return {name: value if math.isfinite(value) else None for name, value in self.headline().items()}

    def __rich__(self) -> Table:
        table = Table("score", "value")
        for name, value in self.headline().items():
            table.add_row(Text(name), f"{value:.4g}")
        return table


@dataclass(frozen=True)
class NamedScores(Scores):
    """The scores of a metric that returns a plain dict."""

    values: dict[str, float]

    @override
    def headline(self) -> dict[str, float]:
        return dict(self.values)


class Metric(ComponentConfig):
    """Scores a data set's detections. Subclass it, and pass it as ``metric`` to `davnet.evaluate` or `davnet.train`."""

    @abstractmethod
    def score(self, scenes: Sequence[Scene], detections: Sequence[Detections]) -> Scores | Mapping[str, float]:
        """Compare each scene's labels with its ``detections``. Boxes are (K, 7), in metres with z up.

        It gets the whole set at once, also when several ranks train. Return numbers by name, the main one first.
        """
