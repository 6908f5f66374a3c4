"""The processes that train together, one for each device. Every one of them must make the same calls."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, cast

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from torch import Tensor

from davnet.devices import choose_device
from davnet.errors import DavnetError, InputError

_MOST_WORKERS = 8


class Ranks:
    """Joins the processes that ``torchrun`` started, or starts ``devices - 1`` more copies of this program."""

    def __init__(self, device: str | torch.device = "auto", devices: int | None = None) -> None:
        chosen, elastic = choose_device(device), TorchElasticEnvironment.detect()
        local = int(os.environ["LOCAL_WORLD_SIZE"]) if elastic else 1 if devices is None else devices
        total = int(os.environ["WORLD_SIZE"]) if elastic else local
        if local < 1 or devices not in (None, local):
            raise InputError(f"devices must be {f'{local}, as torchrun has it' if elastic else 'at least 1'}")
        if chosen.type == "cuda":
            choose_device(f"cuda:{local - 1}")
        if chosen.index is not None and total > 1:
            raise InputError(f"{chosen} is one card; choose several with CUDA_VISIBLE_DEVICES")
        self.fabric = Fabric(
            accelerator=chosen.type,
            strategy="ddp" if total > 1 else "auto",
            devices=local if chosen.index is None else [chosen.index],
            num_nodes=total // local,
            # Named, since Fabric would otherwise take any SLURM or MPI job for a group of ranks.
            plugins=[TorchElasticEnvironment() if elastic else LightningEnvironment()],
        )
        self.fabric.launch()
        self.device, self.rank, self.world_size = self.fabric.device, self.fabric.global_rank, total
        self.on_gpu = chosen.type == "cuda"
        self._local = local

    def loader_workers(self) -> int:
        """How many loader workers keep a GPU busy. On a CPU, training itself can use every core."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.on_gpu * min(_MOST_WORKERS, max(0, cores // self._local - 1))

    def on_rank_zero[Value](self, work: Callable[[], Value]) -> Value:
        """Only rank 0 does the work. Every rank gets its result, or its error, so that none is left waiting."""
        if self.world_size == 1:
            return work()
        result: Any = None
        error = None
        if self.rank == 0:
            try:
                result = work()
            except (DavnetError, OSError) as caught:
                error = caught
        result, error = self.fabric.broadcast((result, error))
        if error is not None:
            raise error
        return cast(Value, result)

    def enter_on_rank_zero(self, stack: ExitStack, context: AbstractContextManager[object]) -> None:
        """Enter ``context`` on rank 0 alone, for as long as ``stack`` lasts."""

        def enter() -> None:
            stack.enter_context(context)

        self.on_rank_zero(enter)

    def all_gather[Value](self, own: Value) -> list[Value]:
        """Each rank's value, in order of rank."""
        values = [own] * self.world_size
        if self.world_size > 1:
            torch.distributed.all_gather_object(values, own)
        return values

    def mean(self, tensor: Tensor) -> Tensor:
        """The element-wise mean over the ranks."""
        return cast(Tensor, self.fabric.all_reduce(tensor, reduce_op="mean"))

    def broadcast_buffers(self, module: torch.nn.Module) -> None:
        """Give every rank the batch-norm statistics of rank 0, which are the ones that get saved."""
        for buffer in module.buffers() if self.world_size > 1 else ():
            torch.distributed.broadcast(buffer, src=0)
