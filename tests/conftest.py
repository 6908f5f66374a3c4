import gc
import os
from pathlib import Path

import pytest
import torch

import davnet


def pytest_collection_finish():
    """Spares the garbage collector from scanning torch's modules again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_unconfigure():
    gc.unfreeze()  # Otherwise native libraries report their frozen objects as leaks at exit.


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, labels and reference results, which may not be passed on with the source."""
    folder = os.environ.get("DAVNET_TEST_DATA")
    if not folder:
        pytest.skip("set DAVNET_TEST_DATA to the folder of real scans and reference results")
    assert Path(folder).is_dir(), f"DAVNET_TEST_DATA names no folder: {folder}"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def rooms():
    return davnet.data.simulate_rooms(8, seed=0)
