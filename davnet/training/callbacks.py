"""Code of the user's own that runs at fixed points of a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning_fabric.loggers.logger import Logger
from torch import Tensor
from torch.optim import Optimizer

from davnet.models import Detector


@dataclass
class TrainingState:
    """What a `Callback` sees of a run. Change the detector and optimisers in place: assigning a field has no effect."""

    detector: Detector
    """The one being trained, on its device."""
    optimisers: dict[str, Optimizer]
    """By name. Changing a group's ``lr`` scales the rest of its schedule by the same factor."""
    out: Path
    """The run's folder. Only rank 0 should write there."""
    has_val: bool
    """Whether there are val scenes. Without any, `Callback.on_validation_end` is never called."""
    rank: int = 0
    world_size: int = 1
    loggers: Sequence[Logger] = ()
    """Those given to `davnet.train`, on rank 0. Empty on the other ranks."""
    step: int = 0
    """How many optimiser steps are done, including those before a resume."""
    total_steps: int | None = None
    """How many are planned. In a run in minutes it is None at first, and changes."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """The last step's loss terms on this rank: detached scalars on the device. Reading one waits for a GPU."""
    gradient_norm: Tensor | None = None
    """The last step's, before clipping: a scalar on the device."""
    scores: dict[str, float] = field(default_factory=dict)
    """`Scores.headline` of the latest validation, the same on every rank. Empty before the first."""
    stop_requested: bool = False

    @property
    def loss(self) -> Tensor:
        """The sum of `losses`, once a step has been taken."""
        first, *others = self.losses.values()
        return sum(others, first)

    def request_stop(self) -> None:
        """End the run early, with its model, scores and report. One rank's request stops all.

        On a GPU, a request from `Callback.on_step_end` takes effect within ten steps.
        """
        self.stop_requested = True


class Callback:
    """Override any of the hooks. They run on every rank, in the order that the callbacks were given.

    A hook may freeze parts of the detector, change their settings or add hooks to them, if it does so on every rank.
    Checkpoints hold weights but not such changes, so make them again in `on_start` when a run resumes.
    """

    def on_start(self, state: TrainingState) -> None:
        """Before the first step, and after `load_state_dict` whenever the run resumes."""

    def on_step_end(self, state: TrainingState) -> None:
        """After each optimiser step."""

    def on_validation_end(self, state: TrainingState) -> None:
        """After each validation, including the one that ends the run."""

    def on_end(self, state: TrainingState) -> None:
        """Once the model, scores and report are written. It is not called after an error or a signal."""

    def state_dict(self) -> dict[str, Any]:
        """What checkpoints keep of rank 0's callback: tensors, Python's numbers and strings, and containers of them."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` gave, with tensors on the CPU. It is not called if that was empty."""
