"""Timing one piece of work in a process of its own, so that contenders share no memory or threads."""

import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from unittest import mock

# Keeps glibc from handing large tensors back to the system, only to fault them in again on the next step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Race:
    title: str
    peer: str
    theirs: float
    ours: float
    goal: float
    """For theirs over ours."""
    unit: str = "ms"


def median_seconds(work, repeats, wait=lambda: None):
    """After one call to warm up. ``wait`` returns once a device has finished."""
    durations = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        wait()
        durations.append(time.perf_counter() - started)
    return statistics.median(durations[1:])


def in_new_process(function, *arguments, environment=None):
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment or {}), ProcessPoolExecutor(1, spawn) as process:
        return process.submit(function, *arguments).result()


def measure(prepare, repeats, environment=None):
    """The cost of the function that ``prepare`` returns."""
    return in_new_process(_measure_here, prepare, repeats, environment=environment)


def _measure_here(prepare, repeats):
    seconds = median_seconds(prepare(), repeats)
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
