"""Forked processes that make items on request.

Each has one pipe, and nothing else: torch's own loader also needs shared memory and a file descriptor for each tensor,
which containers are short of. Either side sees the pipe close when the other dies, so neither waits for ever.
"""

import os
import pickle
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn, Self
from weakref import WeakSet

import numpy as np
import torch

from davnet.errors import DavnetError

_FAILED = b""

_process_count = 1
_parent_ends = WeakSet[Connection]()
_warned: dict[Any, Any] = {}
"""Python's record of the warnings that it has shown."""


def process_count() -> int:
    """How many processes share the work that this one is doing: 1 outside a worker."""
    return _process_count


class ForkedWorkers[Item]:
    def __init__(self, make: Callable[[int], Item], count: int) -> None:
        self._make = make
        self._count = count
        self._pids: list[int] = []
        self._idle = SimpleQueue[Connection]()

    def __enter__(self) -> Self:
        for _ in range(self._count):
            ours, theirs = Pipe()
            _parent_ends.add(ours)
            # Python warns that a child inherits the locks of other threads. A worker neither prints nor logs, and
            # computes on one thread, so it takes none of those that torch and the progress bar hold.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
            if pid == 0:
                self._serve(theirs)
            theirs.close()
            self._pids.append(pid)
            self._idle.put(ours)
        return self

    def __exit__(self, *_: object) -> None:
        for pid in self._pids:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def request(self, index: int) -> bytes:
        """An idle worker's reply, for `open`. Any thread may call this."""
        pipe = self._idle.get()
        try:
            pipe.send(index)
            return pipe.recv_bytes()
        except (EOFError, OSError):
            raise DavnetError(
                "a worker that reads the scans was killed, perhaps for lack of memory; use fewer with --workers"
            ) from None
        finally:
            self._idle.put(pipe)

    def open(self, index: int, reply: bytes) -> Item:
        """The item, with the warnings or the error that making it here would have given."""
        if reply == _FAILED:
            return self._make(index)
        item: Item
        item, caught = pickle.loads(reply)
        for message, category, file, line in caught:
            warnings.warn_explicit(message, category, file, line, registry=_warned)
        return item

    def _serve(self, pipe: Connection) -> NoReturn:
        global _process_count
        try:
            _process_count = self._count
            for inherited in list(_parent_ends):
                inherited.close()
            # Terminals and clusters signal the whole group. The parent decides when to stop.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            torch.set_num_threads(1)
            # Otherwise a user's own random draws would be the same in every worker.
            torch.default_generator.seed()
            np.random.seed()  # noqa: NPY002
            while True:
                pipe.send_bytes(self._reply(pipe.recv()))
        finally:
            os._exit(0)

    def _reply(self, index: int) -> bytes:
        with suppress(Exception), warnings.catch_warnings(record=True, action="always") as caught:
            item = self._make(index)
            return pickle.dumps(
                (item, [(str(each.message), each.category, each.filename, each.lineno) for each in caught])
            )
        return _FAILED
