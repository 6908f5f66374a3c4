"""Making items ahead of their use, in workers.

On Linux the workers are forked. Python's other ways to start a process run the user's script again and pickle their
data, which fails for a script without a ``__main__`` guard and for anything defined in a notebook. macOS and Windows
cannot fork safely, so there the workers are threads.
"""

import itertools
import sys
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

from davnet.data.loading.workers import ForkedWorkers
from davnet.errors import InputError

FORKS = sys.platform == "linux"


def load_each[Item](make: Callable[[int], Item], indices: range, workers: int) -> Generator[Item]:
    """``make(index)`` for each index, in order. With no ``workers`` the caller does the work."""
    if workers < 0:
        raise InputError(f"workers must be at least 0, got {workers}")
    workers = min(workers, len(indices))
    if workers == 0:
        yield from map(make, indices)
    elif FORKS:
        with ForkedWorkers(make, workers) as processes:
            yield from map(processes.open, indices, _in_threads(processes.request, indices, workers))
    else:
        yield from _in_threads(make, indices, workers)


def _in_threads[Item](make: Callable[[int], Item], indices: range, count: int) -> Generator[Item]:
    threads = ThreadPoolExecutor(count)
    try:
        submitted = (threads.submit(make, index) for index in indices)
        ahead = deque(itertools.islice(submitted, 2 * count))
        while ahead:
            ahead.extend(itertools.islice(submitted, 1))
            yield ahead.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
