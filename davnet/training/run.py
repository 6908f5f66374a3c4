"""One training run: its steps, checkpoints and scores."""

import math
import sys
import warnings
from contextlib import ExitStack, closing
from functools import partial

import rich

from davnet.data import read_points
from davnet.data.formatted import format_of_scene
from davnet.data.loading.prefetch import load_each
from davnet.errors import InputError
from davnet.files import write_json
from davnet.inference.plausibility import check_size
from davnet.metrics import Scores, score
from davnet.metrics.evaluation import detect_scenes
from davnet.recipes import Recipe
from davnet.structures.detections import Detections
from davnet.structures.scene import Scene
from davnet.training.budget import Budget
from davnet.training.checkpoint import Checkpoint, fingerprint
from davnet.training.clock import Periodic
from davnet.training.data import RunData
from davnet.training.hooks import Hooks
from davnet.training.log import Log, RunLog, read_log
from davnet.training.loop import LOG_EVERY_STEPS, Loop
from davnet.training.optimisation import restore_optimiser
from davnet.training.run_folder import RunFolder
from davnet.training.step import StepRunner
from davnet.training.stopping import Stopped, StopRequest
from davnet.views.report import write_report

VALIDATE_EVERY_SECONDS = 600


class Run:
    """With a ``budget``, the number of steps follows rank 0's clock."""

    def __init__(
        self,
        recipe: Recipe,
        runner: StepRunner,
        loop: Loop,
        folder: RunFolder,
        data: RunData,
        budget: Budget | None,
        hooks: Hooks,
    ) -> None:
        self.runner, self.loop, self.folder, self.data, self.budget = runner, loop, folder, data, budget
        self.hooks, self.state = hooks, hooks.state
        self.ranks = loop.ranks
        self._recipe = recipe
        self._val_share = math.ceil(len(data.val) / self.ranks.world_size)
        self._stop = StopRequest()
        self._saved_step = 0
        self._validated_step: int | None = None

    @property
    def recipe(self) -> Recipe:
        """The recipe, with the schedule as it is now planned."""
        return self._recipe.replace(schedule=self.runner.schedule)

    def complete(self, stored: Checkpoint | None, checkpoint_seconds: float, progress: bool) -> None:
        """Train from ``stored``, or from the start, and write the model, scores and report."""
        self._begin(stored, progress)
        log = Log()
        if self.ranks.rank == 0:
            settings = self.recipe.model_dump(mode="json", exclude={"model": {"split"}})
            log = RunLog(self.folder, self._saved_step, progress, self.state.loggers, settings)
        try:
            with self._stop.listening(), ExitStack() as stack:
                self.ranks.enter_on_rank_zero(stack, log)
                self._train(log, checkpoint_seconds)
                scores = self._finish(log)
        except OSError as error:
            error.add_note(f"Once that is fixed, {self._how_to_resume()}")
            raise
        except KeyboardInterrupt as stopped:
            if self.ranks.rank == 0:
                print(f"Stopped by {str(stopped) or 'Ctrl-C'}; {self._how_to_resume()}", file=sys.stderr, flush=True)
            raise
        if not progress or self.ranks.rank != 0:
            return
        if self.state.step != self.runner.schedule.steps:
            print(f"Stopped early, after step {self.state.step}.", file=sys.stderr)
        if scores:
            rich.print(scores)

    def _begin(self, stored: Checkpoint | None, progress: bool) -> None:
        if stored:
            self.runner.detector.load_state_dict(stored.weights)
            for name, optimiser in self.runner.optimisers.items():
                restore_optimiser(optimiser, stored.optimisers[name])
            self.hooks.load_state_dict(stored.callbacks)
            self._saved_step = self.state.step = stored.step
            self._validated_step, self.state.scores = stored.validated_step, stored.scores
        else:
            self.ranks.on_rank_zero(self._check_validation)
            self._save_checkpoint(0)  # Before any other file, so that the run can resume from whenever it is killed.
        # A plan that still follows the clock is left out, since a recipe with steps would fix their number.
        self._write_recipe(self.recipe.replace({"schedule.steps": None}) if self.budget else self.recipe)
        self.ranks.on_rank_zero(lambda: self.data.record_split(self.folder.split, progress))

    def _check_validation(self) -> None:
        """Scoring refuses a scan in the wrong unit, and runs code that training does not. Let that fail now."""
        val, preprocessing = self.data.val, self.runner.detector.preprocessing

        def check(index: int) -> None:
            check_size(read_points(val[index].scan), preprocessing, format_of_scene(val[index]).unit)

        list(load_each(check, range(len(val)), self.loop.workers))
        self._detect_some(1)

    def _train(self, log: Log, checkpoint_seconds: float) -> None:
        tasks = [Periodic(partial(self._save_checkpoint, log=log), checkpoint_seconds)]
        if self.loop.val_every is None:
            tasks.append(Periodic(partial(self._validate_midway, log=log), VALIDATE_EVERY_SECONDS))
        before = self._saved_step
        self.hooks.call("on_start")
        if not before:
            self._replan(0, 0)
        # The run may have been interrupted in a validation, which the callbacks must not miss.
        if self.loop.validates_at(before) and before not in (self._validated_step, self.runner.schedule.steps):
            self._validate_midway(before, log)
        if self.hooks.should_stop():
            return
        with closing(self.loop.run(self.runner, before, log, self.hooks)) as pauses:
            self._exclude_from_step_time()
            for done in pauses:
                self._replan(done, done - before)
                if number := max(self.ranks.all_gather(self._stop.number)):
                    self._save_checkpoint(done)
                    raise Stopped(number)
                if self.loop.validates_at(done):
                    self._validate_midway(done, log)
                if done % LOG_EVERY_STEPS == 0:
                    # One clock decides, so that the ranks stay in step.
                    for due in self.ranks.on_rank_zero(lambda: [i for i, task in enumerate(tasks) if task.is_due()]):
                        tasks[due].run(done)
                if done == self._validated_step and self.hooks.should_stop():
                    return
                self._exclude_from_step_time()
                before = done

    def _finish(self, log: Log) -> Scores | None:
        folder, step = self.folder, self.state.step
        self._save_checkpoint(step)
        self._write_recipe(self.recipe)
        self.ranks.on_rank_zero(lambda: self.runner.detector.save(folder.model))
        with self._stop.interruptible():
            found, scores = self._validate(step, log)
            if scores and self.hooks.callbacks:
                self._save_checkpoint(step)  # With what they made of that validation.
            self.ranks.on_rank_zero(
                lambda: write_report(folder.report, self._recipe.name, read_log(folder.metrics), self.data.val, found)
            )
            self.hooks.call("on_end")
        return scores

    def _replan(self, done: int, steps_taken: int) -> None:
        if not (budget := self.budget):
            return
        schedule = self.runner.schedule
        planned = None if schedule.steps is None else schedule.steps - done

        def steps_left() -> int | None:
            budget.tick(steps_taken)
            if count := budget.scenes_to_time(self._val_share):
                self._detect_some(count)
                budget.record_scoring(count)
            left = budget.steps_left(planned, self._val_share)
            if planned is None and left and (overrun := budget.overrun_warning(self._val_share)):
                warnings.warn(overrun, stacklevel=2)
            return left

        left = self.ranks.on_rank_zero(steps_left)
        if left is not None and left != planned:
            self.runner.schedule = schedule.replanned(done, done + left)

    def _exclude_from_step_time(self) -> None:
        """The time just spent counts against the budget, but not as that of steps."""
        if self.budget:
            self.budget.tick()

    def _write_recipe(self, recipe: Recipe) -> None:
        self.ranks.on_rank_zero(lambda: write_json(self.folder.recipe, recipe.model_dump(mode="json")))

    def _save_checkpoint(self, step: int, log: Log | None = None) -> None:
        def save() -> None:
            Checkpoint(
                self.recipe,
                fingerprint(self.loop.batches.scenes),
                step,
                self.runner.detector.state_dict(),
                {name: each.state_dict() for name, each in self.runner.optimisers.items()},
                self.budget.state() if self.budget else None,
                sorted(self.data.scan_format.model_fields_set),
                self.hooks.state_dict(),
                self._validated_step,
                self.state.scores,
            ).save(self.folder.checkpoint)
            if log:
                log.flush()

        self.ranks.on_rank_zero(save)
        self._saved_step = step

    def _how_to_resume(self) -> str:
        return f"--resume (resume=True) continues from step {self._saved_step} in {self.folder.root}."

    def _validate_midway(self, step: int, log: Log) -> None:
        if self.ranks.on_rank_zero(lambda: not self.budget or self.budget.has_room_to_score(self._val_share)):
            self._save_checkpoint(step)
            with self._stop.interruptible():
                self._validate(step, log)
            if self.hooks.callbacks or self.loop.val_every:
                self._save_checkpoint(step, log)  # So that a resumed run does not repeat this validation.

    def _validate(self, step: int, log: Log) -> tuple[list[Detections], Scores | None]:
        ranks, val = self.ranks, self.data.val
        ranks.broadcast_buffers(self.runner.detector)
        if not val:
            return [], None
        # The shares may differ in length: padding them would count some scenes twice.
        shares = ranks.all_gather(self._detect(val[ranks.rank :: ranks.world_size]))
        found = [shares[i % ranks.world_size][i // ranks.world_size] for i in range(len(val))]
        scores = score(val, found, self._recipe.metric)
        # Rank 0's, so that callbacks decide alike even on a metric that draws random numbers.
        headline = ranks.on_rank_zero(lambda: {name: float(value) for name, value in scores.headline().items()})
        if taken := headline.keys() & {"step", "loss"}:
            raise InputError(f"the metric has a score called {min(taken)!r}, as the log's own column is; rename it")
        ranks.on_rank_zero(lambda: write_json(self.folder.scores, scores.as_dict()))
        if step != self._validated_step:  # A run that stops early ends on a step that it has already validated.
            ranks.on_rank_zero(lambda: log.write(step, headline))
            self._validated_step, self.state.scores = step, headline
            self.hooks.call("on_validation_end")
        return found, scores

    def _detect_some(self, count: int) -> None:
        """Run on ``count`` val scenes, spread over the set."""
        val = self.data.val
        self._detect(val[:: max(1, len(val) // count)][:count])

    def _detect(self, scenes: list[Scene]) -> list[Detections]:
        # A few scenes are read sooner than workers are started.
        workers = self.loop.workers if len(scenes) > 2 else 0
        return detect_scenes(self.runner.detector, scenes, workers=workers)
