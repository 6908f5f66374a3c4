import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from davnet import DavnetError
from davnet.training.checkpoint import Checkpoint
from davnet.training.log import RunLog
from tests.training.runs import after_each_step, same_weights, train

# Its workers are stuck when the signal comes. They share its output, which therefore only ends when they do.
SIGNALLED_RUN = """
import os, signal, sys, time, pytest, torch
from davnet.data.loading.batches import Batches
from tests.training.runs import after_each_step, train

torch.set_num_threads(int(sys.argv[2]))
make = Batches.__getitem__
Batches.__getitem__ = lambda self, step: make(self, step) if step < 7 else time.sleep(150)
after_each_step(pytest.MonkeyPatch(), lambda _, done: done == 7 and os.kill(os.getpid(), int(sys.argv[3])))
train(sys.argv[1], steps=12, workers=2)
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), steps=12)


@pytest.mark.parametrize(("number", "saved"), [(signal.SIGTERM, 7), (signal.SIGKILL, 0)])
def test_sigterm_saves_first_and_workers_always_end_with_the_run(tmp_path, pytestconfig, unbroken, number, saved):
    command = [sys.executable, "-c", SIGNALLED_RUN, tmp_path, str(torch.get_num_threads()), str(number)]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=120)
    assert done.returncode == -number, done.stderr
    assert "Traceback" not in done.stderr
    assert ("Stopped by SIGTERM; --resume" in done.stderr) == bool(saved)
    assert Checkpoint.load(tmp_path / "checkpoint.pt").step == saved
    assert same_weights(train(tmp_path, steps=12, resume=True), unbroken)


@pytest.mark.parametrize(("presses", "saved"), [(1, 10), (2, 0)])
def test_ctrl_c_during_a_log_write_saves_first_unless_it_is_repeated(
    tmp_path, monkeypatch, capsys, unbroken, presses, saved
):
    with monkeypatch.context() as patch:
        patch.setattr(RunLog, "write", lambda *_: [signal.raise_signal(signal.SIGINT) for _ in range(presses)])
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path, steps=12)
    assert f"Stopped by Ctrl-C; --resume (resume=True) continues from step {saved} " in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert same_weights(train(tmp_path, steps=12, resume=True), unbroken)


def test_the_callers_own_handler_runs_once_the_run_is_saved(tmp_path, monkeypatch):
    seen = []
    after_each_step(monkeypatch, lambda _, done: done == 2 and signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, lambda *_: seen.append(Checkpoint.load(tmp_path / "checkpoint.pt").step))
    try:
        with pytest.raises(DavnetError, match="stopped by SIGTERM"):
            train(tmp_path)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert seen == [2]


def test_a_thread_may_train_though_it_cannot_listen_for_signals(tmp_path, unbroken):
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=[torch.get_num_threads()]) as thread:
        assert same_weights(thread.submit(train, tmp_path, steps=12).result(), unbroken)


def test_workers_end_with_a_run_that_fails_though_its_traceback_is_kept(tmp_path, monkeypatch):
    fork, pids = os.fork, []
    monkeypatch.setattr(os, "fork", lambda: pids.append(fork()) or pids[-1])
    monkeypatch.setattr(RunLog, "advance", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError) as _kept:
        train(tmp_path, workers=1)
    with pytest.raises(ChildProcessError):
        os.waitpid(pids[-1], os.WNOHANG)
