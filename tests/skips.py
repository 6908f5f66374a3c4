"""The few reasons for which a test may skip in CI, and the option that makes any other skip a failure."""

import sys

import pytest

NO_SPCONV = "spconv has builds only for Linux on x86-64, up to Python 3.13"
NO_PYE57 = "pye57 has no build for Python 3.15"
NO_PYPCD4 = "pypcd4, which writes this file, needs a compiler on Python 3.15"
NO_TORCH_SCATTER = "torch-scatter is optional, and takes ten minutes to build"
NO_CUDA_TORCH = "the null GPU needs a build of torch for CUDA 13"
NO_GPU = "this needs a GPU, and is part of the GPU check"
REAL_DRIVER = "this machine has a GPU, so the kernels are tested on that and not in the emulator"

ALLOWED = {
    NO_SPCONV: sys.version_info >= (3, 14),
    NO_PYE57: sys.version_info >= (3, 15),
    NO_PYPCD4: sys.version_info >= (3, 15),
    NO_TORCH_SCATTER: True,
    NO_GPU: True,
    REAL_DRIVER: True,
}


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that skips for a reason not in skips.py")


def _refuse_unlisted(report, config):
    if report.skipped and config.getoption("strict_skips"):
        reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "xfail"
        if not ALLOWED.get(reason):
            vars(report).pop("wasxfail", None)
            report.outcome, report.longrepr = "failed", f"tests/skips.py does not allow this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _refuse_unlisted((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _refuse_unlisted((yield), collector.config)
