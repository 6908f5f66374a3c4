"""One optimiser step. Nothing in it reads a value back from the device."""

from contextlib import nullcontext
from typing import Literal

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from davnet.config import Config
from davnet.data.loading.batches import Batch
from davnet.devices import has_fast_bfloat16
from davnet.models import Detector
from davnet.ops.cuda.graphs import Replay, Tensors, is_built_in, refusing_to_wait, settings_of
from davnet.recipes import OptimiserSettings, Schedule
from davnet.structures import LossTerms
from davnet.training.inputs import InputPipeline, OverlappedInputPipeline, targets_in
from davnet.training.optimisation import NormMomentum, build_optimisers, set_learning_rate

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
        """Scalar loss terms, for what an `InputPipeline` gives."""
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
        on_gpu = fabric.device.type == "cuda"
        bf16_by_default = on_gpu and has_fast_bfloat16(fabric.device)
        bf16 = execution.precision == "bf16" or (execution.precision == "auto" and bf16_by_default)
        self._graphs = on_gpu and execution.cuda_graphs is not False
        settings = OptimiserSettings(schedule.learning_rate, schedule.weight_decay, bf16 and on_gpu, self._graphs)
        self.optimisers = build_optimisers(schedule.optimiser, detector, settings)

        self._objective = Objective(detector, bf16)
        if execution.compile:
            self._objective.compile(dynamic=False)
        self._pipeline = InputPipeline(detector)
        self.replay: Replay | None = None
        self._inspect_detector()

        self._norm_momentum = NormMomentum(detector)
        self._changes, self._just_changed = 0, False
        self._names: list[str] = []
        self._used: list[bool] = []
        for each in detector.state_dict().values() if fabric.world_size > 1 else ():
            torch.distributed.broadcast(each, src=0)

    def step(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Take step ``step``, counted from 0. Returns each loss term and the gradient's norm, still on the device."""
        self._follow_schedule(step)
        inputs = self._pipeline(batch)
        # A detector that changes at every step would be recorded each time, and never replayed.
        if self.replay and not self._just_changed:
            found = self.replay(self._differentiate, inputs, (self._norm_momentum.value, self._changes), self._buffers)
        else:
            found = self._differentiate(inputs)
        self._just_changed = False

        gradient = found["gradient"]
        if self.fabric.world_size > 1:
            torch.distributed.all_reduce(gradient.div_(self.fabric.world_size))
        norm = gradient.norm()
        if self.schedule.gradient_clip is not None:
            gradient.div_((norm / self.schedule.gradient_clip).clamp_(min=1))
        self._assign_gradients(gradient)
        for optimiser in self.optimisers.values():
            optimiser.step()
        return dict(zip(self._names, found["losses"].clone(), strict=True)) | {GRADIENT_NORM: norm}

    def refresh(self) -> None:
        """Call it after other code may have changed the detector, so that no graph or compiled step ignores that."""
        settings, hooks = self._settings_now(), _hook_ids(self.detector)
        if (settings, hooks) == (self._settings, self._hooks):
            return
        if self.execution.compile and hooks != self._hooks:
            torch.compiler.reset()  # Compiled code notices changed settings, but not new hooks.
        self._changes += 1
        self._just_changed = True
        self._inspect_detector()

    def _settings_now(self) -> list[object]:
        trained = [(id(each), each.requires_grad) for each in self.detector.parameters()]
        return [trained, [id(each) for each in self.detector.buffers()], self._graphs and settings_of(self.detector)]

    def _inspect_detector(self) -> None:
        """Find what is trained, and choose between replayed and eager steps."""
        detector = self.detector
        self._settings, self._hooks = self._settings_now(), _hook_ids(detector)
        self._buffers = list(detector.buffers())
        self._parameters = [each for each in detector.parameters() if each.requires_grad]
        self._built_in = is_built_in(detector)
        if not (self._graphs and detector.static_shapes and (self._built_in or self.execution.cuda_graphs)):
            self._pipeline, self.replay = InputPipeline(detector), None
            return
        # Gradients are added in any order, and then rounded.
        self.replay = self.replay or Replay("The training step", self.fabric.device, tolerances={"gradient": 0.05})
        # Other components might move the points in place, which `FarthestPicks` cannot notice.
        count = detector.backbone.farthest_count if self._built_in else 0
        if not isinstance(self._pipeline, OverlappedInputPipeline) or self._pipeline.farthest_count != count:
            self._pipeline = OverlappedInputPipeline(detector, count)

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

    def _assign_gradients(self, gradient: Tensor) -> None:
        """Give each parameter its part of that vector, laid out as it is itself, which fused optimisers assume."""
        parts = gradient.split([each.numel() for each in self._parameters])
        for parameter, part, used in zip(self._parameters, parts, self._used, strict=True):
            own = part.view(parameter.shape)
            if not parameter.is_contiguous() or parameter.dtype != own.dtype:
                own = torch.empty_like(parameter).copy_(own)
            parameter.grad = own if used else None

    def _follow_schedule(self, step: int) -> None:
        schedule = self.schedule
        for optimiser in self.optimisers.values():
            set_learning_rate(optimiser, schedule.learning_rate_at(step), schedule.learning_rate)
        schedule.optimiser.set_momentum(self.optimisers, schedule.momentum_at(step))
        if not self._norm_momentum.set(schedule.norm_momentum_at(step)):
            return
        self._settings = self._settings_now()
        if self.execution.compile and self._names:
            torch.compiler.reset()  # Each momentum compiles anew, and after eight torch would give up.


def _hook_ids(network: nn.Module) -> list[object]:
    """Changes whenever a hook is added to or removed from ``network``, or a ``forward`` is replaced."""
    ids: list[object] = []
    for module in network.modules():
        ids += *module._forward_pre_hooks, *module._forward_hooks, *module._backward_pre_hooks, *module._backward_hooks
        ids += (key for each in module._parameters.values() if each is not None for key in each._backward_hooks or ())
        ids.append(vars(module).get("forward"))
    return ids
