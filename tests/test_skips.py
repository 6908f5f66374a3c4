import subprocess
import sys
from pathlib import Path

import pytest

from tests.skips import NO_TORCH_SCATTER


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        (f"def test(): pytest.skip({NO_TORCH_SCATTER!r})", True),
        ("def test(): pytest.skip('no time')", False),
        ("@pytest.mark.skipif(True, reason='no time')\ndef test(): pass", False),
        ("@pytest.mark.xfail\ndef test(): assert 0", False),
        ("pytest.importorskip('no_such_module')", False),
    ],
    ids=["listed", "unlisted", "marked", "expected failure", "whole module"],
)
def test_only_listed_skips_pass_in_ci(tmp_path, body, passes):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{body}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.skips", "--strict-skips", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode == 0, "does not allow this skip" in done.stdout) == (passes, not passes), done.stdout
