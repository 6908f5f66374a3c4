"""A run whose recipe is settled: its steps, checkpoints and scores."""

from dataclasses import dataclass

import rich

from davnet.evaluation import detect_scenes
from davnet.files import write_json
from davnet.metrics import Scores, score
from davnet.recipes import Recipe
from davnet.scene import Detections
from davnet.training.checkpoint import Checkpoint, fingerprint
from davnet.training.data import RunData
from davnet.training.log import Log, RunLog
from davnet.training.loop import Loop, Periodic
from davnet.training.run_folder import RunFolder
from davnet.training.step import Learner
from davnet.views.report import write_report

VALIDATE_EVERY_SECONDS = 600


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    """With its number of steps."""
    learner: Learner
    loop: Loop
    folder: RunFolder
    data: RunData

    def complete(self, stored: Checkpoint | None, checkpoint_seconds: float, progress: bool) -> None:
        team, detector = self.loop.team, self.learner.detector
        if stored:
            detector.load_state_dict(stored.weights)
            for name, optimiser in self.learner.optimisers.items():
                optimiser.load_state_dict(stored.optimisers[name])
        else:
            self._save_checkpoint(0)  # Before any other file, so that the run can resume from whenever it is killed.
        team.on_first(lambda: write_json(self.folder.recipe, self.recipe.model_dump(mode="json")))
        team.on_first(lambda: self.data.record_split(self.folder.split, progress))
        steps = range(stored.step if stored else 0, self.recipe.schedule.steps or 0)
        with RunLog(self.folder, steps.start, steps.stop, progress) if team.rank == 0 else Log() as log:
            chores = [
                Periodic(self._save_checkpoint, checkpoint_seconds),
                Periodic(lambda step: self._validate(step, log), VALIDATE_EVERY_SECONDS),
            ]
            self.loop.run(self.learner, steps, log, chores)
            self._save_checkpoint(steps.stop)
            team.on_first(lambda: detector.save(self.folder.model))
            found, scores = self._validate(steps.stop, log)
        team.on_first(
            lambda: write_report(self.folder.report, self.recipe.name, self.folder.logged(), self.data.val, found)
        )
        if scores and progress and team.rank == 0:
            rich.print(scores)

    def _save_checkpoint(self, step: int) -> None:
        state = (
            self.learner.detector.state_dict(),
            {name: each.state_dict() for name, each in self.learner.optimisers.items()},
        )
        checkpoint = Checkpoint(self.recipe, fingerprint(self.loop.batches.scenes), step, *state)
        self.loop.team.on_first(lambda: checkpoint.save(self.folder.checkpoint))

    def _validate(self, step: int, log: Log) -> tuple[list[Detections], Scores | None]:
        team, detector, val = self.loop.team, self.learner.detector, self.data.val
        team.share_buffers(detector)
        if not val:
            return [], None
        # The shares may differ in length: padding them would count some scenes twice.
        shares = team.gather(detect_scenes(detector, val[team.rank :: team.size], workers=self.loop.workers))
        found = [shares[i % team.size][i // team.size] for i in range(len(val))]
        scores = score(val, found)
        log.write(step, scores.headline())
        team.on_first(lambda: write_json(self.folder.scores, scores.as_dict()))
        return found, scores
