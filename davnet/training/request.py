"""What the user asks of a run, and the recipe and data that follow from it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from davnet.data import DataSource
from davnet.data.formatted import laid_over
from davnet.errors import InputError
from davnet.models import DetectorConfig
from davnet.recipes import Recipe
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.training.checkpoint import Checkpoint
from davnet.training.data import RunData
from davnet.training.planning import new_recipe, resumed_recipe


@dataclass(frozen=True)
class Request:
    """The arguments of `davnet.train` that decide the recipe and data. ``changes`` are by dotted path."""

    recipe: Recipe | str
    changes: Mapping[str, Any]
    data: DataSource
    val: DataSource | None
    scan_format: ScanFormat | None

    def new(self, start: DetectorConfig | None, gpus: int) -> tuple[Recipe, RunData]:
        """A new run's recipe and data. ``start`` is the model that the weights will come from."""
        data = RunData.read(self.data, self.val, self._format(start), start.split if start else None)
        changes = {**self.changes, "model.scan_format": data.scan_format, "model.split": data.split_record()}
        return new_recipe(self.recipe, data.train, changes, gpus, start), data

    def resumed(self, stored: Checkpoint) -> tuple[Recipe, RunData] | None:
        """A resumed run's recipe and data. None if it took no step and other settings are asked for: it restarts."""
        model = stored.recipe.model
        if (scan_format := self._format(model)) == model.scan_format:
            scan_format = stored.scan_format()
        data = RunData.read(self.data, self.val, scan_format, model.split)
        changes = {**self.changes, "model.scan_format": data.scan_format}
        try:
            return resumed_recipe(self.recipe, data.train, changes, stored), data
        except InputError:
            if stored.step:
                raise
        warnings.warn("the run took no step, so it starts afresh, with only the settings given now", stacklevel=3)
        return None

    def fixes_steps(self) -> bool:
        """Whether it names a number of steps, which a run then takes whatever the clock says."""
        if self.changes.keys() & {"schedule.steps", "schedule.minutes"}:
            return self.changes.get("schedule.steps") is not None
        return isinstance(self.recipe, Recipe) and self.recipe.schedule.steps is not None

    def _format(self, before: DetectorConfig | None) -> ScanFormat:
        """What ``scan_format`` leaves unset is as in the recipe, or else in the model that the run starts from."""
        known = STANDARD if isinstance(self.recipe, str) else self.recipe.model.scan_format
        return laid_over(self.scan_format, before.scan_format if before and known == STANDARD else known)
