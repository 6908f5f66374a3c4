"""The training loop."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from davnet.data.batches import Batches
from davnet.data.loading import load_each
from davnet.errors import TrainingDivergedError
from davnet.training.log import RunLog
from davnet.training.step import GRADIENT_NORM, Learner

LOG_EVERY_STEPS = 10


class Periodic:
    """Work to repeat every so many seconds, or more seldom if it would take over a tenth of the time."""

    def __init__(self, work: Callable[[int], object], seconds: float) -> None:
        self.work = work
        self.seconds = seconds
        self._due = time.monotonic() + seconds

    def run_if_due(self, step: int) -> None:
        started = time.monotonic()
        if started >= self._due:
            self.work(step)
            ended = time.monotonic()
            self._due = ended + (self.seconds and max(self.seconds, 10 * (ended - started)))


def run_steps(
    learner: Learner, batches: Batches, steps: range, log: RunLog, chores: list[Periodic], workers: int
) -> None:
    unread: dict[int, dict[str, Tensor]] = {}
    for step, batch in zip(steps, load_each(batches.__getitem__, steps, workers), strict=True):
        # For components that draw random numbers: a resumed run draws the same ones.
        torch.manual_seed(np.random.SeedSequence([batches.seed, step]).generate_state(1).item())
        unread[step] = learner.step(batch, step)
        log.advance()
        done = step + 1
        if done % LOG_EVERY_STEPS == 0 or done == steps.stop:
            means = _checked_means(unread, batches)
            log.write(done, means | {"learning_rate": learner.schedule.learning_rate_at(step)})
            unread.clear()
            for chore in chores:  # Only now are the weights known to be sound.
                chore.run_if_due(done)


def _checked_means(values: dict[int, dict[str, Tensor]], batches: Batches) -> dict[str, float]:
    steps, names = list(values), list(next(iter(values.values())))
    table = torch.stack([torch.stack(list(terms.values())) for terms in values.values()]).cpu()
    for step, finite in zip(steps, table.isfinite(), strict=True):
        if not finite.all():
            terms = ", ".join(name for name, sound in zip(names, finite, strict=True) if not sound)
            scenes = ", ".join(batches.scenes[index].id for index in batches.scenes_at(step))
            raise TrainingDivergedError(
                f"step {step + 1}: {terms} stopped being finite, on scenes {scenes}. The last good checkpoint is "
                "kept. Check those scenes' labels, or start again with a lower schedule.learning_rate."
            )
    means = dict(zip(names, table.mean(dim=0).tolist(), strict=True))
    return {"loss": sum(mean for name, mean in means.items() if name != GRADIENT_NORM), **means}
