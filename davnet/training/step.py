"""One optimiser step."""

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from davnet.data.batches import Batch
from davnet.detector import Detector
from davnet.recipes import Schedule
from davnet.structures import LossTerms, Targets

GRADIENT_NORM = "gradient_norm"


class Objective(nn.Module):
    """From a batch to its loss terms: the module that Fabric wraps."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, points: Tensor, **targets: Tensor) -> LossTerms:
        """Takes the fields of `Targets` one by one, since Fabric refuses frozen dataclasses."""
        return self.detector.loss(self.detector(points), Targets(**targets))


class Learner:
    """A detector with its optimiser, on Fabric's device."""

    def __init__(self, detector: Detector, schedule: Schedule, fabric: Fabric) -> None:
        self.detector = detector.to(fabric.device).train()
        self.schedule = schedule
        self.fabric = fabric
        self.optimiser = torch.optim.AdamW(
            detector.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
        )
        self._objective = fabric.setup_module(Objective(detector))
        self._norms = [module for module in detector.modules() if isinstance(module, nn.BatchNorm1d)]

    def step(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Learn from ``batch``. Returns each loss term and the gradient's norm, still on the device."""
        self._follow_schedule(step)
        detector = self.detector
        batch = batch.to(self.fabric.device)
        points = batch.transform.points(batch.points, detector.preprocessing.length_columns)
        targets = batch.transform.targets(batch.targets, detector.config.task.oriented)

        terms = self._objective(points, **vars(targets))
        self.optimiser.zero_grad()
        self.fabric.backward(torch.stack(list(terms.values())).sum())
        parameters = self.optimiser.param_groups[0]["params"]
        norm = nn.utils.get_total_norm([each.grad for each in parameters if each.grad is not None], foreach=True)
        if self.schedule.gradient_clip is not None:
            nn.utils.clip_grads_with_norm_(parameters, self.schedule.gradient_clip, norm, foreach=True)
        self.optimiser.step()
        return {name: term.detach() for name, term in terms.items()} | {GRADIENT_NORM: norm}

    def _follow_schedule(self, step: int) -> None:
        self.optimiser.param_groups[0]["lr"] = self.schedule.learning_rate_at(step)
        momentum = self.schedule.norm_momentum_at(step)
        for norm in self._norms:
            if norm.momentum != momentum:
                norm.momentum = momentum
