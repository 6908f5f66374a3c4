"""Calling a run's callbacks, and keeping their state."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from torch import Tensor

from davnet.errors import InputError
from davnet.training.callbacks import Callback, TrainingState
from davnet.training.ranks import Ranks
from davnet.training.step import GRADIENT_NORM, StepRunner

type Hook = Literal["on_start", "on_step_end", "on_validation_end", "on_end"]


def keyed_callbacks(callbacks: Sequence[Callback]) -> dict[str, Callback]:
    """By their keys in a checkpoint: the class's name, numbered from its second instance on."""
    if not isinstance(callbacks, Sequence) or not all(isinstance(each, Callback) for each in callbacks):
        raise InputError(f"callbacks must be a list of instances of subclasses of davnet.Callback, got {callbacks!r}")
    seen, keyed = Counter[str](), {}
    for callback in callbacks:
        seen[name := type(callback).__name__] += 1
        keyed[name if seen[name] == 1 else f"{name} {seen[name]}"] = callback
    return keyed


class Hooks:
    """A run's callbacks, with the ``state`` that they see."""

    def __init__(
        self, callbacks: Mapping[str, Callback], state: TrainingState, runner: StepRunner, ranks: Ranks
    ) -> None:
        self.callbacks, self.state, self.runner, self.ranks = callbacks, state, runner, ranks
        self._unclaimed: dict[str, Any] = {}

    def call(self, hook: Hook) -> None:
        """Run that hook of each callback, and let the next step follow whatever they changed."""
        methods = (getattr(each, hook) for each in self.callbacks.values())
        overridden = [each for each in methods if getattr(each, "__func__", None) is not getattr(Callback, hook)]
        self.state.total_steps = self.runner.schedule.steps
        for method in overridden:
            method(self.state)
        if overridden:
            self.runner.refresh()

    def step_ended(self, done: int, values: Mapping[str, Tensor]) -> None:
        """``values`` are those of `StepRunner.step`."""
        self.state.step, self.state.gradient_norm = done, values.get(GRADIENT_NORM)
        self.state.losses = {name: each for name, each in values.items() if name != GRADIENT_NORM}
        self.call("on_step_end")

    def should_stop(self) -> bool:
        """Whether a callback on any rank has asked to stop. Every rank must call it."""
        if self.callbacks:
            self.state.stop_requested = any(self.ranks.all_gather(self.state.stop_requested))
        return self.state.stop_requested

    def state_dict(self) -> dict[str, Any]:
        """Each callback's state, by its key."""
        states = {key: state for key, each in self.callbacks.items() if (state := each.state_dict())}
        return self._unclaimed | states

    def load_state_dict(self, states: Mapping[str, Any]) -> None:
        """The state of a callback that is now absent is carried along, for a later resume."""
        self._unclaimed = {key: state for key, state in states.items() if key not in self.callbacks}
        if self._unclaimed and self.ranks.rank == 0:
            warnings.warn(f"the run resumes without its callbacks {', '.join(self._unclaimed)}", stacklevel=2)
        for key, callback in self.callbacks.items():
            if key in states:
                callback.load_state_dict(states[key])
