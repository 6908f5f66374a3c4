"""What a run reports: a progress bar, ``metrics.jsonl`` and TensorBoard."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Self, override

from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from davnet.files import atomic_write, naming
from davnet.training import events
from davnet.training.run_folder import RunFolder

_ROW = TypeAdapter(dict[str, int | float])


class Log:
    """Reports nothing, as every rank but the first should."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        pass

    def advance(self, step: int, steps: int | None) -> None:
        pass

    def write(self, step: int, values: Mapping[str, float]) -> None:
        pass


class RunLog(Log):
    """Forgets whatever an interrupted run logged after ``start``, since those steps are taken again."""

    def __init__(self, folder: RunFolder, start: int, progress: bool) -> None:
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
        self._bar.start()
        return self

    @override
    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._bar.stop()

    @override
    def advance(self, step: int, steps: int | None) -> None:
        self._steps = steps
        self._bar.update(self._task, completed=step, total=steps)

    @override
    def write(self, step: int, values: Mapping[str, float]) -> None:
        _append(self._metrics, _line({"step": step, **values}))
        _append(self._events, events.scalars(step, values))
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
