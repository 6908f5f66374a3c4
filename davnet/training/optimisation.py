"""Applying a schedule to a run's optimisers and batch norms."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from davnet.errors import InputError
from davnet.recipes import OptimiserConfig, OptimiserSettings
from davnet.recipes.schedule import DEFAULT_NORM_MOMENTUM


def build_optimisers(config: OptimiserConfig, detector: nn.Module, settings: OptimiserSettings) -> dict[str, Optimizer]:
    """What ``config`` builds, by name. A single optimiser is called ``"main"``."""
    built = config.build(detector, settings)
    optimisers = dict(built) if isinstance(built, Mapping) else {"main": built}
    if not optimisers or not all(isinstance(each, Optimizer) for each in optimisers.values()):
        raise InputError(
            f"{type(config).__name__}.build must return a torch optimiser or a dict of them, got {built!r}"
        )
    return optimisers


def set_learning_rate(optimiser: Optimizer, rate: float, base_rate: float) -> None:
    """Give each parameter group its multiple of ``rate``.

    An ``lr`` that the optimiser's config or a callback has set decides that multiple from then on. It is kept in the
    group, and so in checkpoints.
    """
    for group in optimiser.param_groups:
        scale, previous = group.get("lr_scale", 1.0), group.get("scheduled_lr", base_rate)
        if previous and group["lr"] != previous * scale:
            scale = float(group["lr"]) / previous
        group.update(lr=rate * scale, lr_scale=scale, scheduled_lr=rate)


def restore_optimiser(optimiser: Optimizer, state: dict[str, Any]) -> None:
    """Load ``state`` into a new ``optimiser``."""
    first_rates = [group["lr"] for group in optimiser.param_groups]
    optimiser.load_state_dict(state)
    for group, rate in zip(optimiser.param_groups, first_rates, strict=True):
        if "scheduled_lr" not in group:  # In format 1, a group did not store its multiple.
            group["lr"] = rate


class NormMomentum:
    """Sets the momentum of a network's batch norms, except those that have been given one of their own."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.value = DEFAULT_NORM_MOMENTUM
        self._exempt: set[nn.Module] = set()

    def set(self, momentum: float) -> bool:
        """Returns whether it differs from the last one."""
        if momentum == self.value:
            return False
        for norm in self.network.modules():
            if not isinstance(norm, _BatchNorm) or norm in self._exempt:
                continue
            if norm.momentum == self.value:
                norm.momentum = momentum
            else:
                self._exempt.add(norm)  # Remembered, since the schedule may later pass through its value.
        self.value = momentum
        return True
