"""The files of one run, and the guard against overwriting them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from davnet.errors import InputError


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.checkpoint = root / "checkpoint.pt"
        self.model = root / "model.safetensors"
        self.recipe = root / "recipe.json"
        self.metrics = root / "metrics.jsonl"
        self.scores = root / "scores.json"
        self.tensorboard = root / "tensorboard"
        self.report = root / "report.html"
        self.split = root / "split"

    def logged(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in self.metrics.read_bytes().splitlines()]

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Hold the folder for one run. The lock ends with the process, however that dies."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.root}: another run is training there now") from None
        with lock:
            if self.checkpoint.exists() and not resume:
                raise InputError(f"{self.root} already holds a run: resume it (--resume), or choose another folder")
            for path in (self.model, self.recipe, self.metrics, self.scores, self.report):
                if path.exists() and not self.checkpoint.exists():
                    raise InputError(f"{path} would be overwritten, and has no checkpoint; choose another folder")
            yield
