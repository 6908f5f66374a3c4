"""The family of optimisers. A recipe names its member in ``schedule.optimiser``."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import override

from pydantic import Field, PositiveFloat
from torch import nn
from torch.optim import AdamW, Optimizer

from davnet.config import ComponentConfig
from davnet.recipes.muon import Muon, hidden_weights


@dataclass(frozen=True)
class OptimiserSettings:
    """What a run tells an `OptimiserConfig`."""

    learning_rate: float
    """The schedule's base rate. A parameter group that is given a multiple of it keeps that multiple."""
    weight_decay: float = 0.0
    bf16: bool = False
    """Whether the run computes in bfloat16 on a GPU."""
    cuda_graphs: bool = False
    """Whether work may be replayed from a CUDA graph."""


class OptimiserConfig(ComponentConfig):
    """Builds a run's optimisers. Subclass it to train with any `torch.optim.Optimizer` that needs no closure."""

    @abstractmethod
    def build(self, detector: nn.Module, settings: OptimiserSettings) -> Optimizer | Mapping[str, Optimizer]:
        """One optimiser, or several by name, for a ``detector`` that is already on its device.

        The run sets each group's ``lr`` before every step, and keeps each optimiser's ``state_dict`` in checkpoints.
        """

    def set_momentum(self, optimisers: Mapping[str, Optimizer], momentum: float) -> None:
        """Called before every step with `Decay.momentum`. By default the optimisers keep their own."""


class AdamWConfig(OptimiserConfig):
    """AdamW, which is Adam when the schedule's ``weight_decay`` is 0. Its first beta is `Decay.momentum`."""

    beta2: float = Field(default=0.999, ge=0, lt=1)

    @override
    def build(self, detector: nn.Module, settings: OptimiserSettings) -> Mapping[str, Optimizer]:
        return {"adam": self._adam(detector.parameters(), settings)}

    @override
    def set_momentum(self, optimisers: Mapping[str, Optimizer], momentum: float) -> None:
        for group in optimisers["adam"].param_groups if "adam" in optimisers else ():
            group["betas"] = momentum, self.beta2

    def _adam(self, parameters: Iterable[nn.Parameter], settings: OptimiserSettings) -> AdamW:
        return AdamW(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)


class MuonConfig(AdamWConfig):
    """Muon for the hidden layers' matrices, at a fixed momentum, and AdamW for all other parameters."""

    lr_scale: PositiveFloat = 2.0
    """Muon's learning rate, as a multiple of the schedule's."""

    @override
    def build(self, detector: nn.Module, settings: OptimiserSettings) -> Mapping[str, Optimizer]:
        hidden = hidden_weights(detector)
        others = [each for each in detector.parameters() if not any(each is matrix for matrix in hidden)]
        rate = settings.learning_rate * self.lr_scale
        muon = Muon(hidden, rate, settings.weight_decay, bf16=settings.bf16, graphs=settings.cuda_graphs)
        return {"adam": self._adam(others, settings), "muon": muon}
