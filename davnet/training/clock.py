"""The clock that a run goes by, and work that recurs on it."""

import time
from collections.abc import Callable


def now() -> float:
    """Monotonic seconds."""
    return time.monotonic()


class Periodic:
    """Work to repeat every so many seconds, or less often if it would take over a tenth of the time."""

    def __init__(self, work: Callable[[int], object], seconds: float) -> None:
        self.work = work
        self.seconds = seconds
        self._due = now() + seconds

    def is_due(self) -> bool:
        """Whether its interval has passed."""
        return now() >= self._due

    def run(self, step: int) -> None:
        """Do the work, and start the next interval."""
        started = now()
        self.work(step)
        ended = now()
        self._due = ended + (self.seconds and max(self.seconds, 10 * (ended - started)))
