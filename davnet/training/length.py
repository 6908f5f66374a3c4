"""How many steps a run takes."""

import math
import sys
import time
from collections.abc import Callable

from davnet.recipes import Schedule
from davnet.training.loop import LOG_EVERY_STEPS, Loop
from davnet.training.step import GRADIENT_NORM, Learner

_SHARE_SPENT_TIMING = 0.02
_MOST_SECONDS_TIMING = 15


def count_steps(schedule: Schedule, loop: Loop, spare_learner: Callable[[], Learner], started: float) -> int:
    """For a schedule in minutes, counted from ``started``, this times a few steps of a learner that is then dropped."""
    if schedule.steps is not None:
        return schedule.steps
    if schedule.minutes is None:
        return math.ceil(schedule.epochs * len(loop.batches.scenes) / schedule.batch_size)
    budget = 60 * schedule.minutes
    # A GPU is waited for as seldom as in the real run.
    round_length = LOG_EVERY_STEPS if loop.team.on_gpu else 1
    steps, ends = loop.take_steps(spare_learner(), range(sys.maxsize)), list[float]()

    def enough() -> bool:
        return len(ends) > 2 and ends[-1] - ends[1] >= min(_SHARE_SPENT_TIMING * budget, _MOST_SECONDS_TIMING)

    def steps_that_fit() -> int:
        later = ends[max(1, len(ends) // 4) :]  # The first rounds include compiling and warming up.
        rate = round_length * (len(later) - 1) / (later[-1] - later[0])
        return max(1, int((started + budget - later[-1]) * rate))

    while not loop.team.on_first(enough):
        [next(steps) for _ in range(round_length)][-1][GRADIENT_NORM].item()
        ends.append(time.monotonic())
    return loop.team.on_first(steps_that_fit)
