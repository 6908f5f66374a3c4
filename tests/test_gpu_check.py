import sys

import torch

from benchmarks.classic_votenet import make_classic
from benchmarks.gpu_check.__main__ import Part, run_all
from davnet.ops import normalisation
from tests.tiny import tiny_model


def python(title, code, seconds=60):
    return Part(title, [sys.executable, "-uc", code], seconds)


def test_a_part_that_fails_or_hangs_hides_no_other(tmp_path):
    report = tmp_path / "report.md"
    stages = [
        [python("crash", "import os; print('last words'); os.abort()"), python("hang", "while 1: pass", 0.3)],
        [python("sound", "print(6 * 7)")],
    ]
    assert not run_all(stages, report)
    for expected in ("crash: FAILED", "last words", "hang: OUT OF TIME", "sound: passed", "42"):
        assert expected in report.read_text()
    assert run_all(stages[1:], report)
    assert not run_all(stages[1:], report, seconds=0)


def test_the_classic_baseline_computes_the_same_model_without_the_fused_layers(monkeypatch):
    detector, points = tiny_model().replace(refiner=None).build(), torch.rand(2, 512, 4)
    expected = detector(points).votes.xyz
    monkeypatch.delattr(normalisation, "_norm_relu_max")
    torch.testing.assert_close(make_classic(detector)(points).votes.xyz, expected, rtol=1e-3, atol=1e-3)
