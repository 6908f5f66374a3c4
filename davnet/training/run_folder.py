"""The files of one run, and the guard against overwriting them."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from davnet.errors import InputError
from davnet.training.checkpoint import Checkpoint

_LEASE_SECONDS, _WAIT_SECONDS = 10, 15
_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL


class RunFolder:
    """The paths of a run's files."""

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

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Lock the folder for one run, unless it would overwrite another. The lock ends with the process."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = self._lock()
        except Timeout:
            raise InputError(f"{self.root}: another run is training there now") from None
        with lock:
            if self.checkpoint.exists() and not resume and not self.took_no_step():
                raise InputError(f"{self.root} already holds a run: resume it (--resume), or choose another folder")
            for path in (self.model, self.recipe, self.metrics, self.scores, self.report):
                if path.exists() and not self.checkpoint.exists():
                    raise InputError(f"{path} would be overwritten, and has no checkpoint; choose another folder")
            yield

    def took_no_step(self) -> bool:
        """Whether the run in it saved nothing but its first weights, so that a new one loses nothing."""
        with suppress(InputError):
            return not self.model.exists() and Checkpoint.load(self.checkpoint).step == 0
        return False

    def _lock(self) -> AbstractContextManager[object]:
        try:
            return FileLock(self.root / ".lock").acquire(blocking=False)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
        # Some network shares have no locks. A lease is a file that its holder keeps fresh, and others may take if not.
        return SoftFileLease(self.root / ".lease", lease_duration=_LEASE_SECONDS).acquire(timeout=_WAIT_SECONDS)
