"""Collecting the losses of a network's learned samplers."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn

from davnet.samplers.base import Sampler
from davnet.structures import LossTerms, SamplingStep, Targets


def sampling_losses(network: nn.Module, steps: Sequence[SamplingStep], targets: Targets) -> list[LossTerms]:
    """The terms of each of the ``steps``. It raises for a learned sampler that they lack, which would never learn."""
    if network.training and not torch.compiler.is_compiling():
        recorded = {step.sampler for step in steps}
        if lost := [name for name, sampler in _learned_samplers(network, "") if sampler not in recorded]:
            raise ValueError(
                f"the loss of {', '.join(lost)} did not reach the detector: sample with Sampler.keep, and pass the "
                "result's history on in the PointSet or Proposals that you return, as dataclasses.replace does"
            )
    return [step.sampler.loss(step.points, step.selection, targets) for step in steps]


def _learned_samplers(module: nn.Module, prefix: str) -> Iterator[tuple[str, Sampler]]:
    """Not those inside another sampler, which is in charge of their losses."""
    for name, child in module.named_children():
        if not isinstance(child, Sampler):
            yield from _learned_samplers(child, f"{prefix}{name}.")
        elif type(child).loss is not Sampler.loss:
            yield prefix + name, child
