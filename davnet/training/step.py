"""One optimiser step. Nothing in it reads a value back from the device."""

from contextlib import nullcontext
from typing import Any, Literal

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from davnet.config import Config
from davnet.data.loading.batches import Batch
from davnet.devices import has_fast_bfloat16
from davnet.models import Detector
from davnet.ops.cuda.graphs import Replay, Tensors, is_built_in, refusing_to_wait
from davnet.recipes import Schedule
from davnet.recipes.muon import Muon, hidden_weights
from davnet.structures import LossTerms
from davnet.training.inputs import InputPipeline, OverlappedInputPipeline, targets_in

GRADIENT_NORM = "gradient_norm"

type Precision = Literal["auto", "float32", "bf16"]


class Execution(Config):
    """How steps are computed. It is no part of the recipe, so a run may resume with other values."""

    precision: Precision = "auto"
    """``"auto"`` is bfloat16 on a card that has it, and float32 elsewhere."""
    compile: bool = False
    cuda_graphs: bool | None = None
    """By default, if the detector is made of built-in parts alone."""


class Objective(nn.Module):
    """From the inputs of a step to its loss terms."""

    def __init__(self, detector: Detector, bf16: bool = False) -> None:
        super().__init__()
        self.detector = detector
        self.bf16 = bf16

    def forward(self, inputs: Tensors) -> LossTerms:
        """Takes what a `InputPipeline` gives."""
        points = inputs["points"]
        # Not Fabric's own mixed precision, which would round the input's coordinates too. Torch's cache of rounded
        # weights lasts until the outermost autocast ends, which would be the whole run.
        with torch.autocast(points.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            return self.detector.loss(self.detector(points, farthest=inputs.get("farthest")), targets_in(inputs))


class StepRunner:
    """A detector with its optimisers, on Fabric's device.

    On a GPU the forward and backward passes are replayed from a graph. Averaging over the ranks and the optimisers
    stay outside it: they take a few launches, and so no value of the schedule can be baked in.
    """

    def __init__(
        self, detector: Detector, schedule: Schedule, fabric: Fabric, execution: Execution | None = None
    ) -> None:
        self.detector = detector.to(fabric.device).train()
        self.schedule = schedule
        self.fabric = fabric
        self.execution = execution = execution or Execution()
        bf16 = execution.precision == "bf16" or (execution.precision == "auto" and has_fast_bfloat16(fabric.device))
        graphs = fabric.device.type == "cuda" and execution.cuda_graphs is not False

        hidden = hidden_weights(detector) if schedule.muon else []
        others = [each for each in detector.parameters() if not any(each is matrix for matrix in hidden)]
        settings: dict[str, Any] = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay}
        self.optimisers: dict[str, torch.optim.Optimizer] = {"adam": torch.optim.AdamW(others, **settings, fused=True)}
        if schedule.muon:
            self.optimisers["muon"] = Muon(
                hidden, **settings, bf16=bf16 and fabric.device.type == "cuda", graphs=graphs
            )

        self._objective = Objective(detector, bf16)
        if execution.compile:
            self._objective.compile(dynamic=False)
        self._built_in = is_built_in(detector)
        self._feed, self.replay = InputPipeline(detector), None
        if graphs and detector.backbone.static_shapes and (self._built_in or execution.cuda_graphs):
            # Gradients are added in any order, and then rounded.
            self.replay = Replay("The training step", fabric.device, tolerances={"gradient": 0.05})
            # Other components might move the points, and still pass the picks on.
            self._feed = OverlappedInputPipeline(detector, detector.backbone.farthest_count if self._built_in else 0)

        self._buffers = list(detector.buffers())
        self._parameters = [each for each in detector.parameters() if each.requires_grad]
        self._norms = [module for module in detector.modules() if isinstance(module, nn.BatchNorm1d)]
        self._momentum: float | None = None
        self._names: list[str] = []
        self._used: list[bool] = []
        for each in detector.state_dict().values() if fabric.world_size > 1 else ():
            torch.distributed.broadcast(each, src=0)

    def step(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Learn from ``batch``. Returns each loss term and the gradient's norm, still on the device."""
        self._follow_schedule(step)
        inputs = self._feed(batch)
        if self.replay:
            found = self.replay(self._differentiate, inputs, self._momentum, self._buffers)
        else:
            found = self._differentiate(inputs)

        gradient = found["gradient"]
        if self.fabric.world_size > 1:
            torch.distributed.all_reduce(gradient.div_(self.fabric.world_size))
        norm = gradient.norm()
        if self.schedule.gradient_clip is not None:
            gradient.div_((norm / self.schedule.gradient_clip).clamp_(min=1))
        self._hand_out(gradient)
        for optimiser in self.optimisers.values():
            optimiser.step()
        return dict(zip(self._names, found["losses"].clone(), strict=True)) | {GRADIENT_NORM: norm}

    def _differentiate(self, inputs: Tensors) -> Tensors:
        """The loss terms, and the gradients of all the parameters in one vector."""
        self.detector.zero_grad()
        with refusing_to_wait() if self.replay and not self._built_in else nullcontext():
            terms = self._objective(inputs)
            losses = torch.stack(list(terms.values()))
            losses.sum().backward()
        # Another rank may have used a parameter that this one has not.
        self._used = [each.grad is not None or self.fabric.world_size > 1 for each in self._parameters]
        self._names = list(terms)
        parts = [torch.zeros_like(each) if each.grad is None else each.grad for each in self._parameters]
        return {"losses": losses.detach(), "gradient": torch.cat([each.flatten() for each in parts])}

    def _hand_out(self, gradient: Tensor) -> None:
        """Give each parameter its part of that vector, laid out as it is itself, which fused optimisers assume."""
        parts = gradient.split([each.numel() for each in self._parameters])
        for parameter, part, used in zip(self._parameters, parts, self._used, strict=True):
            own = part.view(parameter.shape)
            if not parameter.is_contiguous() or parameter.dtype != own.dtype:
                own = torch.empty_like(parameter).copy_(own)
            parameter.grad = own if used else None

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
