"""The built-in callbacks, which act on a validation score."""

import math
import warnings
from typing import Any, Literal, override

from davnet.errors import InputError
from davnet.training.callbacks import Callback, TrainingState

type Mode = Literal["max", "min"]

BEST_MODEL = "best.safetensors"


class _Monitor(Callback):
    """Tracks the best value of one score. NaN never counts as an improvement."""

    best: float | None
    best_step: int | None
    since_best: int
    """How many validations have come since the best one."""
    _tracked: tuple[str, Mode] | None
    """The score and the mode that ``best`` belongs to."""

    def __init__(self, monitor: str | None, mode: Mode, min_delta: float) -> None:
        if mode not in ("max", "min"):
            raise InputError(f"mode must be 'max' or 'min', got {mode!r}")
        if not min_delta >= 0:
            raise InputError(f"min_delta must be at least 0, got {min_delta}")
        self.monitor, self.mode, self.min_delta = monitor, mode, min_delta
        self._reset()

    @override
    def on_start(self, state: TrainingState) -> None:
        if not state.has_val:
            raise InputError(f"{type(self).__name__} needs val scenes: give a val split, or pass val")
        if state.step == 0:  # The same object may have served another run.
            self._reset()
        elif self._tracked is not None and self._tracked != self._goal(state):
            old, new = (f"the {mode} of {name!r}" for name, mode in (self._tracked, self._goal(state)))
            warnings.warn(f"{type(self).__name__} tracked {old}, and starts afresh with {new}", stacklevel=2)
            self._reset()

    @override
    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_tracked", "best", "best_step", "since_best")}

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._tracked, self.since_best = state["_tracked"], state["since_best"]
        self.best, self.best_step = state["best"], state["best_step"]

    def _reset(self) -> None:
        self.best, self.best_step, self.since_best = None, None, 0
        self._tracked = None

    def _goal(self, state: TrainingState) -> tuple[str, Mode]:
        """The monitored score's name, and its mode."""
        name = next(iter(state.scores), "") if self.monitor is None else self.monitor
        return name, self.mode

    def _update(self, state: TrainingState) -> bool:
        """Count this validation, and return whether it is the best so far."""
        name, _ = self._tracked = self._goal(state)
        if name not in state.scores:
            raise InputError(f"there is no score {name!r} to monitor; choose one of: {', '.join(state.scores)}")
        value, sign = state.scores[name], 1 if self.mode == "max" else -1
        improved = not math.isnan(value) and (self.best is None or sign * (value - self.best) > self.min_delta)
        if improved:
            self.best, self.best_step = value, state.step
        self.since_best = 0 if improved else self.since_best + 1
        return improved


class EarlyStopping(_Monitor):
    """Ends a run once ``patience`` validations in a row have not beaten the best score by more than ``min_delta``.

    ``monitor`` names the score, by default the metric's first, and ``mode`` says whether it should rise or fall.
    A stopped run stays stopped when resumed, unless it is given more patience.
    """

    def __init__(
        self, patience: int = 5, *, monitor: str | None = None, mode: Mode = "max", min_delta: float = 0.0
    ) -> None:
        if patience < 1:
            raise InputError(f"patience must be at least 1, got {patience}")
        super().__init__(monitor, mode, min_delta)
        self.patience = patience

    @override
    def on_start(self, state: TrainingState) -> None:
        super().on_start(state)
        self._stop_if_due(state)

    @override
    def on_validation_end(self, state: TrainingState) -> None:
        self._update(state)
        self._stop_if_due(state)

    def _stop_if_due(self, state: TrainingState) -> None:
        if self.since_best >= self.patience:
            state.request_stop()


class KeepBest(_Monitor):
    """Saves the model as ``filename`` in the run's folder whenever a validation gives the best score so far.

    ``monitor`` and ``mode`` are as in `EarlyStopping`. The attributes ``best`` and ``best_step`` describe that model.
    """

    def __init__(self, *, monitor: str | None = None, mode: Mode = "max", filename: str = BEST_MODEL) -> None:
        if not filename.endswith(".safetensors") or filename == "model.safetensors":
            raise InputError(f"filename must end in .safetensors and not be the run's own model, got {filename!r}")
        super().__init__(monitor, mode, 0.0)
        self.filename = filename

    @override
    def on_validation_end(self, state: TrainingState) -> None:
        if self._update(state) and state.rank == 0:
            state.detector.save(state.out / self.filename)
