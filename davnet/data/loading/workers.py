"""Forked processes that make items on request.

Each has one pipe, and nothing else: torch's own loader also needs shared memory and a file descriptor for each tensor,
which containers are short of. Either side sees the pipe close when the other dies, so neither waits for ever.
"""

import functools
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn, Self
from weakref import WeakSet

import torch

from davnet.data.loading.seeding import seed_globals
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
    """``count`` processes that call ``make(index)``, for as long as the ``with`` block lasts."""

    def __init__(self, make: Callable[[int], Item], count: int) -> None:
        self._make = make
        self._count = count
        self._seed = torch.initial_seed()
        self._pids: list[int] = []
        self._idle = SimpleQueue[Connection]()

    def __enter__(self) -> Self:
        try:
            for _ in range(self._count):
                self._start_one()
        except BaseException as error:
            self.__exit__()
            if isinstance(error, OSError):
                error.add_note(f"That was on starting {self._count} workers; use fewer with --workers.")
            raise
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
        for message, category, file, line, module in caught:
            warnings.warn_explicit(message, category, file, line, module, _warned)
        return item

    def _start_one(self) -> None:
        ours, theirs = Pipe()
        _parent_ends.add(ours)
        parent = os.getpid()
        # Python warns that a child inherits the locks of other threads. A worker opens its own output streams and
        # computes on one thread, so it takes none of the locks that torch and the progress bar hold.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            self._serve(theirs, parent)
        theirs.close()
        self._pids.append(pid)
        self._idle.put(ours)

    def _serve(self, pipe: Connection, parent: int) -> NoReturn:
        global _process_count
        try:
            _process_count = self._count
            for inherited in list(_parent_ends):
                inherited.close()
            # Terminals and clusters signal the whole group. The parent decides when to stop.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            threading.Thread(target=_end_with, args=[parent], daemon=True).start()
            torch.set_num_threads(1)
            # The parent's streams may be locked, or hold text that it has yet to write. They stay referenced, since
            # collecting them would write that text a second time.
            _inherited = sys.stdout, sys.stderr
            sys.stdout, sys.stderr = (os.fdopen(each, "w", buffering=1, closefd=False) for each in (1, 2))
            while True:
                pipe.send_bytes(self._reply(pipe.recv()))
        finally:
            os._exit(0)

    def _reply(self, index: int) -> bytes:
        # For users' own random draws: they differ between items, and do not depend on which worker makes one.
        seed_globals(self._seed, index)
        with suppress(Exception), warnings.catch_warnings(record=True, action="always") as caught:
            item = self._make(index)
            records = [
                (str(each.message), each.category, each.filename, each.lineno, _module_in(each.filename))
                for each in caught
            ]
            return pickle.dumps((item, records))
        return _FAILED


def _end_with(parent: int) -> NoReturn:
    """A worker that is busy, or stuck in a read, would not see its pipe close."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


@functools.cache
def _module_in(file: str) -> str:
    """Warning filters match a module's name, which a recorded warning lacks."""
    names = (
        name for name, module in list(sys.modules.items()) if getattr(module, "__dict__", {}).get("__file__") == file
    )
    return next(names, "__main__")
