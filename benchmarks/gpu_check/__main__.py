"""Runs each part of the GPU check in a process of its own, and writes one report."""

import argparse
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TOTAL_SECONDS = 450
_LAST_LINES = 60


@dataclass(frozen=True)
class Part:
    title: str
    command: list[str]
    seconds: float


@dataclass(frozen=True)
class Outcome:
    title: str
    status: str
    seconds: float
    output: str


def run_part(part, deadline):
    started = time.monotonic()
    if started >= deadline:
        return Outcome(part.title, "no time left", 0, "")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    with subprocess.Popen(part.command, start_new_session=True, **pipes) as process:
        try:
            output = process.communicate(timeout=min(part.seconds, deadline - started))[0]
            status = "FAILED" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With its loader and compiler workers.
            output, status = process.communicate()[0], "OUT OF TIME"
    return Outcome(part.title, status, time.monotonic() - started, output)


def run_all(stages, report, seconds=TOTAL_SECONDS):
    """The parts of a stage run together. The report is rewritten after each stage, in case the run is cut off."""
    deadline, outcomes = time.monotonic() + seconds, []
    for stage in stages:
        with ThreadPoolExecutor(len(stage)) as pool:
            for outcome in pool.map(run_part, stage, [deadline] * len(stage)):
                print(f"{outcome.title}: {outcome.status} after {outcome.seconds:.0f} s", flush=True)
                outcomes.append(outcome)
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text("\n".join(map(_section, outcomes)), encoding="utf-8")
    return all(outcome.status == "passed" for outcome in outcomes)


def _section(outcome):
    output = "".join(f"    {line}\n" for line in outcome.output.splitlines()[-_LAST_LINES:])
    return f"## {outcome.title}: {outcome.status}, {outcome.seconds:.0f} s\n\n{output}"


def stages(data):
    def part(title, seconds, module, *arguments):
        return Part(title, [sys.executable, "-u", "-m", f"benchmarks.gpu_check.{module}", *arguments], seconds)

    return [
        [Part("Machine and self-test", [sys.executable, "-m", "davnet", "doctor"], 60)],
        [
            part("Operator suite", 120, "correctness", "suite"),
            part("Streams, graphs and synchronisation", 120, "correctness", "asynchrony"),
            part("Replayed steps and predictions", 120, "correctness", "replays"),
            part("Sparse backbone", 120, "correctness", "sparse"),
            part("compute-sanitizer memcheck", 120, "correctness", "sanitize", "memcheck"),
            part("compute-sanitizer racecheck", 120, "correctness", "sanitize", "racecheck"),
            # Fills torch's cache for the last part, while nothing is being timed.
            part("Compiling", 170, "throughput", "warm"),
        ],
        [part("Throughput", 70, "throughput")],
        [part("Short training", 80, "training", *([data] if data else []))],
        [part("Operator timings", 60, "operators")],
        [part("Throughput, compiled", TOTAL_SECONDS, "throughput", "compiled")],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a data set to train on; simulated rooms without it")
    parser.add_argument("--report", type=Path, default=Path("runs/gpu-check.md"))
    options = parser.parse_args()
    passed = run_all(stages(options.data), options.report)
    print(f"Wrote {options.report}")
    sys.exit(not passed)
