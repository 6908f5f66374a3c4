"""The training loop."""

import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from davnet.data.loading.batches import Batch, Batches
from davnet.data.loading.prefetch import load_each
from davnet.data.loading.seeding import seed_globals
from davnet.errors import TrainingDivergedError
from davnet.training.hooks import Hooks
from davnet.training.log import Log
from davnet.training.ranks import Ranks
from davnet.training.step import GRADIENT_NORM, StepRunner

LOG_EVERY_STEPS = 10


@dataclass(frozen=True)
class Loop:
    """Loads batches, takes steps and logs their losses."""

    batches: Batches
    ranks: Ranks
    workers: int
    val_every: int | None = None
    """The steps between validations, if those do not go by the clock."""

    def validates_at(self, done: int) -> bool:
        """Whether ``val_every`` asks for a validation after so many steps."""
        return self.val_every is not None and done > 0 and done % self.val_every == 0

    def run(self, runner: StepRunner, start: int, log: Log, hooks: Hooks) -> Generator[int]:
        """Take the steps of the runner's schedule, until it ends or a callback asks to stop.

        It yields the number of steps done whenever their losses are known to be finite and more are to come: after
        each step on a CPU, and after each log line on a GPU. The caller may then change the schedule.
        """
        unread: dict[int, dict[str, Tensor]] = {}
        unlogged: list[Tensor] = []
        if start == runner.schedule.steps:
            return
        torch.default_generator.manual_seed(self.batches.seed)  # Workers derive their seeds from this one.
        make = self.batches.__getitem__ if self.workers else self._seeded_batch
        with closing(load_each(make, range(start, sys.maxsize), self.workers)) as batches:
            for step, batch in enumerate(batches, start):
                # For components that draw random numbers: a resumed run draws the same ones.
                seed_globals(self.batches.seed, step, self.ranks.rank, gpu=self.ranks.on_gpu)
                unread[step] = runner.step(batch.pin_memory() if self.ranks.on_gpu else batch, step)
                done, names = step + 1, list(unread[step])
                log.advance(done, runner.schedule.steps)
                hooks.step_ended(done, unread[step])
                last = done == runner.schedule.steps
                logs = last or done % LOG_EVERY_STEPS == 0 or self.validates_at(done)
                if self.ranks.on_gpu and not logs:
                    continue
                unlogged.append(self._checked(unread, names))
                unread.clear()
                last = hooks.should_stop() or last
                if logs or last:
                    rate = runner.schedule.learning_rate_at(step)
                    self.ranks.on_rank_zero(partial(log.write, done, _means(unlogged, names) | {"learning_rate": rate}))
                    unlogged.clear()
                if last:
                    return
                yield done

    def _seeded_batch(self, step: int) -> Batch:
        """With the random numbers that a worker would have for it."""
        seed_globals(self.batches.seed, step)
        return self.batches[step]

    def _checked(self, values: dict[int, dict[str, Tensor]], names: list[str]) -> Tensor:
        """(steps, terms): their means over the ranks."""
        table = self.ranks.mean(torch.stack([torch.stack(list(terms.values())) for terms in values.values()])).cpu()
        for step, finite in zip(values, table.isfinite(), strict=True):
            if not finite.all():
                terms = ", ".join(name for name, is_finite in zip(names, finite, strict=True) if not is_finite)
                scenes = ", ".join(self.batches.scenes[index].id for index in self.batches.scenes_at(step))
                raise TrainingDivergedError(
                    f"step {step + 1}: {terms} stopped being finite, on scenes {scenes}. The last good checkpoint is "
                    "kept. Check those scenes' labels, or start again with a lower schedule.learning_rate."
                )
        return table


def _means(tables: list[Tensor], names: list[str]) -> dict[str, float]:
    means = dict(zip(names, torch.cat(tables).mean(dim=0).tolist(), strict=True))
    return {"loss": sum(mean for name, mean in means.items() if name != GRADIENT_NORM), **means}
