"""How long to train, and how the optimiser's settings change meanwhile."""

import itertools
import math
from abc import abstractmethod
from typing import Any, Self, override

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from davnet.config import ComponentConfig, Config
from davnet.recipes.optimisers import AdamWConfig, OptimiserConfig

DEFAULT_NORM_MOMENTUM = 0.1
"""Torch's default. A batch norm that is built with another value keeps it, whatever the schedule."""


class Decay(ComponentConfig):
    """The family of learning-rate schedules. A member keeps no state, so that a run can be stretched and resumed."""

    @abstractmethod
    def factor(self, epoch: float, epochs: int) -> float:
        """What multiplies the learning rate at ``epoch``, which rises with each step from 0 towards ``epochs``."""

    def momentum(self, epoch: float, epochs: int) -> float:
        """What `OptimiserConfig.set_momentum` gets at that point: for the built-in optimisers, Adam's first beta."""
        return 0.9


class StepDecay(Decay):
    """Multiplies the rate by ``by`` at each of ``at_epochs``."""

    at_epochs: tuple[PositiveInt, ...]
    by: PositiveFloat = 0.1

    @override
    def factor(self, epoch: float, epochs: int) -> float:
        return self.by ** sum(epoch >= milestone for milestone in self.at_epochs)


class OneCycle(Decay):
    """Rises from a tenth of the rate, then falls along a cosine to zero."""

    warm_up: float = Field(default=0.1, gt=0, lt=1)
    """The share of the run spent rising."""

    @override
    def factor(self, epoch: float, epochs: int) -> float:
        progress = epoch / epochs
        if progress < self.warm_up:
            return 0.1 + 0.9 * progress / self.warm_up
        return (1 + math.cos(math.pi * (progress - self.warm_up) / (1 - self.warm_up))) / 2


class CosineCycle(Decay):
    """IA-SSD's: along cosines, the rate rises from a tenth and falls to almost 0, while momentum dips and returns."""

    warm_up: float = Field(default=0.4, gt=0, lt=1)

    @override
    def factor(self, epoch: float, epochs: int) -> float:
        low = 0.1 if epoch / epochs < self.warm_up else 1e-5
        return low + (1 - low) * self._height(epoch / epochs)

    @override
    def momentum(self, epoch: float, epochs: int) -> float:
        return 0.95 - 0.1 * self._height(epoch / epochs)

    def _height(self, progress: float) -> float:
        from_peak = (progress - self.warm_up) / (self.warm_up if progress < self.warm_up else 1 - self.warm_up)
        return (1 + math.cos(math.pi * from_peak)) / 2


class Schedule(Config):
    """A run's length, batch size, optimiser and learning rates.

    The run lasts ``steps`` if that is set, else ``minutes``, else ``epochs``. The first two stretch or shrink the
    whole schedule, so a decay at epoch 90 of 180 still comes half way.
    """

    batch_size: PositiveInt = 8
    epochs: PositiveInt = 180
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    plan: tuple[tuple[NonNegativeInt, PositiveInt], ...] = ()
    """Written by a run in minutes: a pair ``(step, total steps)`` for each change of its length. Each spreads
    the rest of the schedule over the remaining steps. It is dropped if ``steps`` changes."""
    learning_rate: PositiveFloat = 0.001
    optimiser: OptimiserConfig = AdamWConfig()
    decay: Decay = OneCycle()
    weight_decay: NonNegativeFloat = 0.0
    gradient_clip: PositiveFloat | None = None
    """The largest norm of all gradients together."""
    halve_norm_momentum_every: PositiveInt | None = None
    """In epochs: batch norm's momentum falls from 0.5 to 0.001, as in VoteNet. If None, it stays 0.1.
    A norm that sets another momentum than torch's default keeps it."""

    def learning_rate_at(self, step: int) -> float:
        """The rate of ``step``, counted from 0."""
        return self.learning_rate * self.decay.factor(self._epoch_at(step), self.epochs)

    def momentum_at(self, step: int) -> float:
        """The optimiser's momentum in ``step``."""
        return self.decay.momentum(self._epoch_at(step), self.epochs)

    def norm_momentum_at(self, step: int) -> float:
        """Batch norm's momentum in ``step``."""
        if self.halve_norm_momentum_every is None:
            return DEFAULT_NORM_MOMENTUM
        return max(0.5 * math.pow(0.5, self._epoch_at(step) // self.halve_norm_momentum_every), 0.001)

    def replanned(self, step: int, steps: int) -> Self:
        """The same up to ``step``, and ending at ``steps``."""
        return self.replace(steps=steps, plan=(*self.plan, (step, steps)))

    def as_planned_at(self, step: int) -> Self:
        """Without the changes of length that were made after ``step``."""
        plan = [each for each in self.plan if each[0] <= step]
        return self.replace(steps=plan[-1][1] if plan else None, plan=plan) if self.plan else self

    def _epoch_at(self, step: int) -> float:
        if not self.plan:
            return step * self.epochs / (self.steps or math.inf)
        left, until = 1.0, step  # The share of the schedule that is left, which each stretch of the plan cuts down.
        for start, end in reversed(self.plan):
            if start < until:
                left *= (end - until) / (end - start)
                until = start
        return (1 - left) * self.epochs

    @model_validator(mode="before")
    @classmethod
    def _without_outdated_plan(cls, fields: Any) -> Any:
        match fields:
            case {"plan": [*_, [_, end]]} if end != fields.get("steps"):
                return {**fields, "plan": ()}
        return fields

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """Checkpoints of format 1, and their ``recipe.json``, hold the optimiser's settings as two fields here."""
        if not isinstance(fields, dict) or "optimiser" in fields:
            return fields
        old = {name: fields[name] for name in ("muon", "beta2") if name in fields and name not in cls.model_fields}
        if not old:
            return fields
        optimiser = {"type": "MuonConfig", "lr_scale": old["muon"]} if old.get("muon") else {"type": "AdamWConfig"}
        if "beta2" in old:
            optimiser["beta2"] = old["beta2"]
        return {name: value for name, value in fields.items() if name not in old} | {"optimiser": optimiser}

    @model_validator(mode="after")
    def _plan_goes_forward(self) -> Self:
        overlaps = any(not start <= then < end for (start, end), (then, _) in itertools.pairwise(self.plan))
        if overlaps or any(start >= end for start, end in self.plan):
            raise ValueError("plan: each pair must start before its end, and within the pair before it")
        return self
