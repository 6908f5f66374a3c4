"""What a run reports: a progress bar, ``metrics.jsonl``, TensorBoard and the user's loggers."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self, override

from lightning_fabric.loggers.logger import Logger
from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from davnet.errors import InputError
from davnet.files import atomic_write, naming
from davnet.training import events
from davnet.training.run_folder import RunFolder

_ROW = TypeAdapter(dict[str, int | float])


def check_loggers(loggers: Sequence[Logger]) -> None:
    """Raise unless all have the methods of Fabric's `Logger`, which ``lightning`` ships as a class of its own."""
    methods = "log_metrics", "log_hyperparams", "save", "finalize"
    if not isinstance(loggers, Sequence) or any(
        isinstance(each, type) or not hasattr(each, name) for each in loggers for name in methods
    ):
        raise InputError(f"loggers must be a list of Lightning Fabric's loggers, such as CSVLogger, got {loggers!r}")


class Log:
    """Reports nothing, for the ranks other than 0."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        pass

    def advance(self, step: int, steps: int | None) -> None:
        """Show that ``step`` of ``steps`` is done."""

    def write(self, step: int, values: Mapping[str, float]) -> None:
        """Record losses or scores."""

    def flush(self) -> None:
        """Write out whatever is still buffered."""


class RunLog(Log):
    """Its own files drop whatever an interrupted run logged after ``start``, since those steps are taken again."""

    def __init__(
        self, folder: RunFolder, start: int, progress: bool, loggers: Sequence[Logger], hyperparameters: dict[str, Any]
    ) -> None:
        self._loggers, self._hyperparameters = loggers, hyperparameters
        self._metrics, self._events = folder.metrics, folder.tensorboard / events.file_name()
        self._console = Console(stderr=True, quiet=not progress)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        self._bar = Progress(*columns, console=self._console, refresh_per_second=2)
        self._task = self._bar.add_task("training", total=None, completed=start)
        self._start, self._tenths = start, 0
        self._steps: int | None = None

    @override
    def __enter__(self) -> Self:
        rows = [row for row in read_log(self._metrics) if row["step"] <= self._start]
        with atomic_write(self._metrics) as file:
            file.writelines(map(_line, rows))
        self._events.parent.mkdir(exist_ok=True)
        _append(self._events, events.opening(self._start + 1))
        for logger in self._loggers:
            with suppress(NotImplementedError):  # As CSVLogger raises.
                logger.log_hyperparams(self._hyperparameters)
        self._bar.start()
        return self

    @override
    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._bar.stop()
        for logger in self._loggers:
            logger.finalize("success" if error is None else "failed")

    @override
    def flush(self) -> None:
        for logger in self._loggers:
            logger.save()

    @override
    def advance(self, step: int, steps: int | None) -> None:
        self._steps = steps
        self._bar.update(self._task, completed=step, total=steps)

    @override
    def write(self, step: int, values: Mapping[str, float]) -> None:
        _append(self._metrics, _line({"step": step, **values}))
        _append(self._events, events.scalars(step, values))
        for logger in self._loggers:
            logger.log_metrics(dict(values), step)
        if "loss" not in values:
            return
        self._bar.update(self._task, description=f"loss {values['loss']:.2f}")
        # Where no bar can be drawn, as in a job's log, each tenth of the run gets a line.
        if not self._console.is_terminal and self._steps and 10 * step // self._steps > self._tenths:
            self._tenths = 10 * step // self._steps
            self._console.print(f"step {step} of {self._steps}: loss {values['loss']:.2f}")


def read_log(path: Path) -> list[dict[str, float]]:
    """The rows that can be read. A kill cuts the last one short, and a crash of the machine leaves NUL bytes."""
    *lines, _ = (path.read_bytes() if path.exists() else b"").split(b"\n")
    rows = [row for line in lines if "step" in (row := _row(line.rpartition(b"\0")[2]))]
    if len(rows) < len(lines):
        warnings.warn(f"{path}: {len(lines) - len(rows)} damaged rows are left out", stacklevel=2)
    return rows


def _row(line: bytes) -> dict[str, float]:
    try:
        return _ROW.validate_json(line)
    except ValidationError:
        return {}


def _line(row: Mapping[str, float]) -> bytes:
    return f"{json.dumps(row)}\n".encode()


def _append(path: Path, data: bytes) -> None:
    with naming(path), path.open("ab") as file:
        file.write(data)
