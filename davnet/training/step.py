"""One optimiser step. Nothing in it reads a value back from the device."""

from typing import Any, Literal, Self

import torch
from lightning_fabric import Fabric
from pydantic import model_validator
from torch import Tensor, nn

from davnet.config import Config
from davnet.data.augmentation import Transform
from davnet.data.batches import Batch
from davnet.detector import Detector
from davnet.recipes import Schedule
from davnet.structures import LossTerms, Targets
from davnet.training.muon import Muon, hidden_weights

GRADIENT_NORM = "gradient_norm"


class Execution(Config):
    """How steps are computed. It is no part of the recipe, so a run may resume with other values."""

    precision: Literal["float32", "bf16"] = "float32"
    compile: bool = False
    cuda_graphs: bool = False

    @model_validator(mode="after")
    def _graphs_are_compiled(self) -> Self:
        if self.cuda_graphs and not self.compile:
            raise ValueError("cuda_graphs needs compile too")
        return self


class Objective(nn.Module):
    """From a batch, through its augmentation, to its loss terms: the module that Fabric wraps."""

    def __init__(self, detector: Detector, bf16: bool = False) -> None:
        super().__init__()
        self.detector = detector
        self.bf16 = bf16

    def forward(self, points: Tensor, targets: dict[str, Tensor], transform: dict[str, Tensor]) -> LossTerms:
        """Takes the fields of `Targets` and `Transform`, since Fabric refuses frozen dataclasses."""
        detector, move = self.detector, Transform(**transform)
        # Not Fabric's own mixed precision, which would round the input's coordinates too.
        with torch.autocast(points.device.type, torch.bfloat16, enabled=self.bf16):
            output = detector(move.points(points, detector.preprocessing.length_columns))
            return detector.loss(output, move.targets(Targets(**targets), detector.config.task.oriented))


class Learner:
    """A detector with its optimisers, on Fabric's device."""

    def __init__(
        self, detector: Detector, schedule: Schedule, fabric: Fabric, execution: Execution | None = None
    ) -> None:
        self.detector = detector.to(fabric.device).train()
        self.schedule = schedule
        self.fabric = fabric
        self.execution = execution or Execution()
        hidden = hidden_weights(detector) if schedule.muon else []
        others = [each for each in detector.parameters() if not any(each is matrix for matrix in hidden)]
        settings: dict[str, Any] = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay}
        self.optimisers: dict[str, torch.optim.Optimizer] = {"adam": torch.optim.AdamW(others, **settings, fused=True)}
        if schedule.muon:
            self.optimisers["muon"] = Muon(hidden, **settings)
        self._parameters = list(detector.parameters())
        objective = Objective(detector, bf16=self.execution.precision == "bf16")
        if self.execution.compile:
            objective.compile(dynamic=False, mode="reduce-overhead" if self.execution.cuda_graphs else None)
        self._objective = fabric.setup_module(objective)
        self._norms = [module for module in detector.modules() if isinstance(module, nn.BatchNorm1d)]
        self._momentum: float | None = None

    def step(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Learn from ``batch``. Returns each loss term and the gradient's norm, still on the device."""
        self._follow_schedule(step)
        for optimiser in self.optimisers.values():
            optimiser.zero_grad()
        if self.execution.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        batch = batch.to(self.fabric.device)
        terms = self._objective(batch.points, vars(batch.targets), vars(batch.transform))
        values = torch.stack(list(terms.values()))  # A copy, which outlives the next replay of a CUDA graph.
        self.fabric.backward(values.sum())

        parameters = self._parameters
        norm = nn.utils.get_total_norm([each.grad for each in parameters if each.grad is not None], foreach=True)
        if self.schedule.gradient_clip is not None:
            nn.utils.clip_grads_with_norm_(parameters, self.schedule.gradient_clip, norm, foreach=True)
        for optimiser in self.optimisers.values():
            optimiser.step()
        return dict(zip(terms, values.detach(), strict=True)) | {GRADIENT_NORM: norm}

    def _follow_schedule(self, step: int) -> None:
        rate = self.schedule.learning_rate_at(step)
        self.optimisers["adam"].param_groups[0].update(lr=rate, betas=self.schedule.betas_at(step))
        if self.schedule.muon:
            self.optimisers["muon"].param_groups[0].update(lr=rate * self.schedule.muon)
        momentum = self.schedule.norm_momentum_at(step)
        if momentum == self._momentum:
            return
        if self.execution.compile and self._momentum is not None:
            torch.compiler.reset()  # Each momentum compiles anew, and after eight torch would give up.
        self._momentum = momentum
        for norm in self._norms:
            norm.momentum = momentum
