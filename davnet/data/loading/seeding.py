"""The global generators of torch, NumPy and Python, which users' components and scans may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_globals(*keys: int, gpu: bool = False) -> None:
    """From ``keys``, such as a run's seed and a step. ``gpu`` includes the current card's generator."""
    seed = np.random.SeedSequence(keys).generate_state(1).item()
    for reseed in (torch.default_generator.manual_seed, np.random.seed, random.seed):
        reseed(seed)
    if gpu:
        torch.cuda.manual_seed(seed)


@contextmanager
def globals_restored(gpu: bool = False) -> Iterator[None]:
    """Leave the generators as they were found. ``gpu`` includes those of the cards."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count() if gpu else 0)):
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
