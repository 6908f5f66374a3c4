"""What a run reports: a progress bar, ``metrics.jsonl`` and TensorBoard."""

import json
from collections.abc import Mapping
from types import TracebackType
from typing import Self, override

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from tensorboardX import SummaryWriter

from davnet.files import atomic_write
from davnet.training.run_folder import RunFolder


class Log:
    """Reports nothing, as every rank but the first should."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        pass

    def advance(self) -> None:
        pass

    def write(self, step: int, values: Mapping[str, float]) -> None:
        pass


class RunLog(Log):
    """Forgets whatever an interrupted run logged after ``start``, since those steps are taken again."""

    def __init__(self, folder: RunFolder, start: int, steps: int, progress: bool) -> None:
        lines = folder.metrics.read_bytes().splitlines(keepends=True) if folder.metrics.exists() else []
        with atomic_write(folder.metrics) as file:
            file.writelines(line for line in lines if line.endswith(b"\n") and json.loads(line)["step"] <= start)
        self._file = folder.metrics.open("a", encoding="utf-8", buffering=1)
        self._tensorboard = SummaryWriter(str(folder.tensorboard), purge_step=start + 1, flush_secs=5)
        self._console = Console(stderr=True, quiet=not progress)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        self._bar = Progress(*columns, console=self._console, refresh_per_second=2)
        self._task = self._bar.add_task("training", total=steps, completed=start)
        self._steps, self._step = steps, start

    @override
    def __enter__(self) -> Self:
        self._bar.start()
        return self

    @override
    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._bar.stop()
        self._tensorboard.close()
        self._file.close()

    @override
    def advance(self) -> None:
        self._bar.advance(self._task)

    @override
    def write(self, step: int, values: Mapping[str, float]) -> None:
        self._file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._tensorboard.add_scalar(name, value, step)
        if "loss" in values:
            self._bar.update(self._task, description=f"loss {values['loss']:.2f}")
            # Where no bar can be drawn, as in a job's log, each tenth of the run gets a line.
            if not self._console.is_terminal and 10 * step // self._steps > 10 * self._step // self._steps:
                self._console.print(f"step {step} of {self._steps}: loss {values['loss']:.2f}")
            self._step = step
