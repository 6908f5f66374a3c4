import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.skips import NO_CUDA_TORCH

HERE = Path(__file__).parent


@pytest.mark.skipif(not (torch.version.cuda or "").startswith("13."), reason=NO_CUDA_TORCH)
def test_the_gpu_paths_run_on_a_driver_that_only_counts():
    command = [HERE / "null_gpu" / "run", sys.executable, "-m", "pytest", "-qs", HERE / "null_gpu" / "cases.py"]
    ended = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "NULLGPU" not in ended.stderr
