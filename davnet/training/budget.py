"""How many steps fit into a run's minutes, as the machine's speed changes."""

from dataclasses import asdict, dataclass, field
from typing import Any

from davnet.training import clock

# Shares of the whole budget.
_TOLERANCE = 0.01
"""A plan is kept while it would end this near the deadline, or within a tenth of the time that is left."""
_OVERTIME = 0.04
"""After a sudden slowdown, the last few steps may take this much more, so that the learning rate still comes down."""
_SAMPLING, _SAMPLE_EVERY = 0.005, 0.15
"""What timing some val scenes may cost, and how often that is done."""
_MOST_FOR_SCORING = 0.5

_LAST_STEPS = 10
_FEWEST_ROUNDS, _LONGEST_MEMORY_SECONDS = 4, 60
_REPORT_SECONDS, _NOTICEABLE_SECONDS = 0.5, 10


@dataclass
class Budget:
    """A run's time. A round is the steps between two calls of `tick`; checkpoints store these fields by name."""

    seconds: float
    spent: float = 0
    """Seconds up to the last tick, including those before a resume."""
    rounds: list[tuple[int, float]] = field(default_factory=list)
    """The steps and seconds of the latest rounds."""
    steps_a_scene: float = 0
    """What scoring a val scene costs, in steps, so that it follows the machine's speed."""
    scenes_timed: int = 0
    next_sample: float = 0

    def __post_init__(self) -> None:
        self._last_tick = clock.now()

    def state(self) -> dict[str, Any]:
        """The constructor's arguments, for a checkpoint."""
        self.tick()
        return asdict(self)

    def tick(self, steps: int = 0) -> None:
        """Count the time since the last tick, as a round if ``steps`` were taken in it."""
        before, self._last_tick = self._last_tick, clock.now()
        self.spent += self._last_tick - before
        if not steps:
            return
        self.rounds.append((steps, self._last_tick - before))
        memory = min((self.seconds - self.spent) / 4, _LONGEST_MEMORY_SECONDS)
        held = sum(seconds for _, seconds in self.rounds[1:])  # Without the oldest.
        while len(self.rounds) > _FEWEST_ROUNDS and held >= memory:
            del self.rounds[0]
            held -= self.rounds[0][1]

    def steps_left(self, planned: int | None, val_scenes: int) -> int | None:
        """How many more steps to take before scoring. That is ``planned``, unless it is clearly wrong."""
        left, step = self.seconds - self.spent - self._finishing_seconds(val_scenes), self._step_seconds()
        if step is None:
            return planned if left > 0 else 1
        fitting = max(1, round(left / step))
        if planned is None:
            return fitting
        fitting = max(fitting, min(planned, _LAST_STEPS, int((left + _OVERTIME * self.seconds) / step)))
        return fitting if abs(fitting - planned) * step > max(_TOLERANCE * self.seconds, left / 10) else planned

    def overrun_warning(self, val_scenes: int) -> str | None:
        """Why the budget cannot be kept, if that is already clear after the first steps."""
        scoring = self._scoring_seconds(val_scenes)
        earliest_end = max(self.spent, (1 - _MOST_FOR_SCORING) * self.seconds) + scoring
        if earliest_end - self.seconds <= max(self.seconds / 10, _NOTICEABLE_SECONDS):
            return None
        return (
            f"the run will take longer than its {self.seconds / 60:g} minutes: starting took {self.spent:.0f} s, and "
            f"scoring val will take about {scoring:.0f} s; give it more --minutes, or fewer val scenes"
        )

    def has_room_to_score(self, val_scenes: int) -> bool:
        """Whether scoring them now leaves most of the remaining time to training."""
        return self.seconds - self.spent > 4 * self._scoring_seconds(val_scenes)

    def scenes_to_time(self, val_scenes: int) -> int:
        """How many of the val scenes to time now: mostly none."""
        step = self._step_seconds()
        if step is None or self.spent < self.next_sample:
            return 0
        affordable = int(_SAMPLING * self.seconds / (self.steps_a_scene * step)) if self.steps_a_scene else 0
        return min(val_scenes, max(2, affordable))

    def record_scoring(self, scenes: int) -> None:
        """Update the cost of scoring: the time since the last tick went into scoring so many val ``scenes``."""
        before = self.spent
        self.tick()
        steps = (self.spent - before) / (self._step_seconds() or self.seconds)
        self.steps_a_scene = (self.steps_a_scene * self.scenes_timed + steps) / (self.scenes_timed + scenes)
        self.scenes_timed += scenes
        self.next_sample = self.spent + _SAMPLE_EVERY * self.seconds

    def _finishing_seconds(self, val_scenes: int) -> float:
        return min(self._scoring_seconds(val_scenes) + _REPORT_SECONDS, _MOST_FOR_SCORING * self.seconds)

    def _scoring_seconds(self, val_scenes: int) -> float:
        return val_scenes * self.steps_a_scene * (self._step_seconds() or 0)

    def _step_seconds(self) -> float | None:
        """The mean time of a step. The longest round is left out, since it may include compiling or a stall."""
        if len(self.rounds) < 2:
            return None
        steps, seconds = zip(*sorted(self.rounds, key=lambda each: each[1])[:-1], strict=True)
        return max(float(sum(seconds) / sum(steps)), 1e-6)
