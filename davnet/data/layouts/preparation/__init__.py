"""From the raw releases of SUN RGB-D and ScanNet to the folders that VoteNet's scripts make."""

import os
from collections.abc import Sequence
from functools import partial

from rich.console import Console
from rich.progress import track

from davnet.data.datasets import UNFINISHED
from davnet.data.layouts.preparation import scannet, sunrgbd
from davnet.data.layouts.preparation.jobs import Job
from davnet.data.loading.prefetch import load_each
from davnet.errors import InputError
from davnet.files import PathLike, as_path

_MOST_WORKERS = 16


def prepare(raw: PathLike, out: PathLike, workers: int | None = None) -> int:
    """Prepare the scenes of ``raw`` that ``out`` lacks, and return how many it then holds.

    A scene with a missing or broken file is passed over. The error at the end names each.
    """
    raw, out = as_path(raw), as_path(out)
    if not raw.is_dir():
        raise InputError(f"{raw}: no such folder")
    release = next((each for each in (sunrgbd, scannet) if each.holds(raw)), None)
    if release is None:
        raise InputError(f"{raw}: expected SUN RGB-D's SUNRGBD/ and SUNRGBDtoolbox/, or ScanNet's scans/")
    jobs: list[Job] = release.jobs(raw, out)
    waiting = [job for job in jobs if not job.is_done()]

    out.mkdir(parents=True, exist_ok=True)
    (out / UNFINISHED).touch()
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(waiting)) if workers is None else workers
    outcomes = load_each(partial(_attempt, waiting), range(len(waiting)), workers)
    shown = track(outcomes, "preparing", len(waiting), console=Console(stderr=True))
    faults = [fault for fault in shown if fault]
    (out / UNFINISHED).unlink()
    if faults:
        raise InputError(
            "\n".join(
                [*faults, f"{len(faults)} of {len(jobs)} scenes were left out; mend their files and run this again"]
            )
        )
    return len(jobs)


def _attempt(jobs: Sequence[Job], index: int) -> str:
    """What went wrong, if anything."""
    try:
        jobs[index].run()
    except InputError as error:
        return str(error)
    return ""
