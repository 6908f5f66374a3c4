"""Ending a run gracefully on Ctrl-C, or on the SIGTERM that a cluster sends."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from davnet.errors import DavnetError


class Stopped(KeyboardInterrupt):
    """The signal of that ``number`` has ended the run."""

    def __init__(self, number: int) -> None:
        super().__init__("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name)
        self.number = number


class StopRequest:
    """Defers a signal until the run has saved a checkpoint."""

    def __init__(self) -> None:
        self.number = 0
        """The signal that was received, or 0."""
        self._at_once = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch SIGINT and SIGTERM inside, and raise `Stopped` at the end if one came."""
        with ExitStack() as stack:
            on_main_thread = threading.current_thread() is threading.main_thread()
            for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread else ():
                # None is a handler that Python did not install, and could not put back.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, signal.signal(number, self._receive))
            yield
        if self.number:
            raise Stopped(self.number)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Inside, a signal raises `Stopped` at once. It is for long work that follows a checkpoint."""
        self._at_once = True
        try:
            if self.number:
                raise Stopped(self.number)
            yield
        finally:
            self._at_once = False

    def _receive(self, number: int, _: object) -> None:
        # Only a second Ctrl-C forces a stop. SIGTERM often comes twice, since launchers forward it to their group.
        forced = number == self.number == signal.SIGINT
        self.number = number
        if self._at_once or forced:
            raise Stopped(number)


@contextmanager
def passing_on_signals() -> Iterator[None]:
    """Once the run has cleaned up, the signal that stopped it does what it would have done in the caller's program."""
    try:
        yield
    except Stopped as stopped:
        number, cause = stopped.number, str(stopped)
    else:
        return
    sys.stdout.flush()
    signal.raise_signal(number)
    raise DavnetError(f"the run was stopped by {cause}")
