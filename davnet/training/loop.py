"""The training loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from davnet.data.batches import Batches
from davnet.data.loading import load_each
from davnet.errors import TrainingDivergedError
from davnet.training.log import Log
from davnet.training.step import GRADIENT_NORM, Learner
from davnet.training.team import Team

LOG_EVERY_STEPS = 10


class Periodic:
    """Work to repeat every so many seconds, or more seldom if it would take over a tenth of the time."""

    def __init__(self, work: Callable[[int], object], seconds: float) -> None:
        self.work = work
        self.seconds = seconds
        self._due = time.monotonic() + seconds

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def run(self, step: int) -> None:
        started = time.monotonic()
        self.work(step)
        ended = time.monotonic()
        self._due = ended + (self.seconds and max(self.seconds, 10 * (ended - started)))


@dataclass(frozen=True)
class Loop:
    batches: Batches
    team: Team
    workers: int

    def take_steps(self, learner: Learner, steps: range) -> Iterator[dict[str, Tensor]]:
        """What each step returns. The device may still be working on it."""
        batches = load_each(self.batches.__getitem__, steps, self.workers)
        for step, batch in zip(steps, batches, strict=True):
            # For components that draw random numbers: a resumed run draws the same ones.
            torch.manual_seed(
                np.random.SeedSequence([self.batches.seed, step, self.team.rank]).generate_state(1).item()
            )
            yield learner.step(batch.pin_memory() if self.team.on_gpu else batch, step)

    def run(self, learner: Learner, steps: range, log: Log, chores: list[Periodic]) -> None:
        unread: dict[int, dict[str, Tensor]] = {}
        for step, values in zip(steps, self.take_steps(learner, steps), strict=True):
            unread[step] = values
            log.advance()
            done = step + 1
            if done % LOG_EVERY_STEPS == 0 or done == steps.stop:
                log.write(
                    done, self._checked_means(unread) | {"learning_rate": learner.schedule.learning_rate_at(step)}
                )
                unread.clear()
                # Only now are the weights known to be sound. One clock decides, so that the ranks stay in step.
                for due in self.team.on_first(lambda: [i for i, chore in enumerate(chores) if chore.is_due()]):
                    chores[due].run(done)

    def _checked_means(self, values: dict[int, dict[str, Tensor]]) -> dict[str, float]:
        steps, names = list(values), list(next(iter(values.values())))
        table = self.team.mean(torch.stack([torch.stack(list(terms.values())) for terms in values.values()])).cpu()
        for step, finite in zip(steps, table.isfinite(), strict=True):
            if not finite.all():
                terms = ", ".join(name for name, sound in zip(names, finite, strict=True) if not sound)
                scenes = ", ".join(self.batches.scenes[index].id for index in self.batches.scenes_at(step))
                raise TrainingDivergedError(
                    f"step {step + 1}: {terms} stopped being finite, on scenes {scenes}. The last good checkpoint is "
                    "kept. Check those scenes' labels, or start again with a lower schedule.learning_rate."
                )
        means = dict(zip(names, table.mean(dim=0).tolist(), strict=True))
        return {"loss": sum(mean for name, mean in means.items() if name != GRADIENT_NORM), **means}
