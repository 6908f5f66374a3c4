import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from davnet import DavnetError, InputError
from davnet.data.loading import prefetch as loading
from davnet.data.loading.prefetch import load_each

ROOT = Path(__file__).parents[2]

# No __main__ guard, and a sampler and scans that pickle could not name.
USERS_PROGRAM = """
import threading
import davnet
from davnet.samplers import RandomSamplerConfig
from tests.tiny import tiny_recipe

class MineConfig(RandomSamplerConfig):
    pass

lock = threading.Lock()

def reader(room):
    def read():
        with lock:
            return davnet.data.read_points(room.scan)
    return read

print("started")
rooms = [davnet.Scene(reader(room), room.boxes, room.names) for room in davnet.data.simulate_rooms(3)]
recipe = tiny_recipe(davnet.data.derive_task(rooms)).replace({"model.backbone.stages.0.sampler": MineConfig()})
davnet.train(recipe, rooms, "run", val=rooms[:2], workers=2, progress=False)
"""
AS_A_NOTEBOOK = f"import code; code.InteractiveInterpreter({{'__name__': '__main__'}}).runcode({USERS_PROGRAM!r})"


@pytest.fixture(params=[True, False], ids=["processes", "threads"])
def either_kind(request, monkeypatch):
    monkeypatch.setattr(loading, "FORKS", request.param)


@pytest.mark.parametrize("arguments", [["script.py"], ["-c", AS_A_NOTEBOOK]], ids=["script", "notebook"])
def test_workers_need_no_main_guard_and_pickle_nothing_of_the_users(tmp_path, arguments):
    (tmp_path / "script.py").write_text(USERS_PROGRAM)
    command = [sys.executable, "-W", "default::DeprecationWarning", *arguments]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, timeout=200
    )
    assert (tmp_path / "run/scores.json").exists(), done.stderr
    assert done.stdout.count("started") == 1
    assert "fork" not in done.stderr


@pytest.mark.usefixtures("either_kind")
def test_items_come_in_order_from_other_threads_or_processes():
    def make(index):
        time.sleep(index % 3 / 200)
        return index, (os.getpid(), threading.get_ident())

    indices, makers = zip(*load_each(make, range(3, 40), 3), strict=True)
    assert indices == tuple(range(3, 40))
    assert len(set(makers) - {make(0)[1]}) == len(set(makers)) > 1


@pytest.mark.usefixtures("either_kind")
def test_a_workers_warning_and_error_reach_the_caller():
    def make(index):
        if index == 1:
            warnings.warn("a thin scan", stacklevel=1)
        return 1 / (2 - index)

    with pytest.warns(UserWarning, match="a thin scan"), pytest.raises(ZeroDivisionError):
        list(load_each(make, range(5), 2))


def test_a_killed_worker_is_an_error_and_no_hang():
    with pytest.raises(DavnetError, match=r"worker .* was killed"):
        list(load_each(lambda index: index == 3 and os.kill(os.getpid(), signal.SIGKILL), range(9), 2))


def test_workers_end_when_the_caller_stops_early():
    items = load_each(lambda _: os.getpid(), range(sys.maxsize), 2)
    pid = next(items)
    items.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_users_random_draws_differ_between_items_and_follow_the_seed():
    def draws(seed, workers):
        torch.manual_seed(seed)
        return list(load_each(lambda _: (np.random.rand(), torch.rand(1).item(), random.random()), range(8), workers))  # noqa: NPY002

    assert len(np.unique(draws(0, 2))) == 24
    assert draws(0, 2) == draws(0, 3) != draws(1, 2)


def test_piped_output_is_neither_repeated_nor_lost():
    program = "from davnet.data.loading.prefetch import load_each; print('before'); list(load_each(print, range(3), 2))"
    quiet = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run([sys.executable, "-c", program], env=quiet, capture_output=True, text=True, timeout=200)
    assert sorted(done.stdout.split()) == ["0", "1", "2", "before"]


def test_a_workers_warning_is_filtered_by_its_module():
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", module=__name__)
        with pytest.raises(UserWarning, match="thin"):
            list(load_each(lambda _: warnings.warn("thin", stacklevel=1), range(2), 1))


def test_a_negative_number_of_workers_is_refused():
    with pytest.raises(InputError, match="at least 0"):
        list(load_each(str, range(3), -1))


def test_many_items_need_few_open_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 20, hard))  # noqa: PTH208
    try:
        items = list(load_each(lambda index: [torch.tensor(index + i) for i in range(300)], range(4), 1))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert torch.tensor(items).tolist() == [list(range(index, index + 300)) for index in range(4)]


def test_workers_that_cannot_all_be_started_are_all_ended(monkeypatch):
    fork, pids = os.fork, []

    def fork_once():
        if pids:
            raise BlockingIOError("no more processes")
        pids.append(fork())
        return pids[0]

    monkeypatch.setattr(os, "fork", fork_once)
    with pytest.raises(OSError, match="use fewer with --workers"):
        list(load_each(str, range(5), 2))
    with pytest.raises(ChildProcessError):
        os.waitpid(pids[0], os.WNOHANG)
