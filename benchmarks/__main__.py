"""Times davnet beside its peers, and then everything else that a user waits for."""

import argparse
from dataclasses import replace

import rich
import torch
from rich.table import Table

from benchmarks import operators, votenet, waits
from benchmarks.timing import KEEP_MEMORY, in_new_process


def operator_races(data):
    """Our times with the default allocator, against each peer's better time of two."""
    default, tuned = (in_new_process(operators.races, data, environment=each) for each in ({}, KEEP_MEMORY))
    return [
        replace(min(ours, other, key=lambda race: race.peer_seconds), seconds=ours.seconds)
        for ours, other in zip(default, tuned, strict=True)
    ]


def race_table(races):
    table = Table("work", "fastest peer", "its ms", "our ms", "speed-up", "goal")
    for race in races:
        ratio = race.peer_seconds / race.seconds
        times = (f"{1000 * seconds:.1f}" for seconds in (race.peer_seconds, race.seconds))
        verdict = f"{race.goal}: {'met' if ratio >= race.goal else 'MISSED'}"
        table.add_row(race.title, race.peer, *times, f"{ratio:.1f}", f"{verdict}{race.remark}")
    return table


def wait_table(data):
    table = Table("work", "N", "ms", "ms at 10 N")
    for title, size, seconds in waits.rows(data):
        table.add_row(title, f"{size:,}" if size else "", *(f"{1000 * each:.1f}" for each in seconds))
    return table


PARTS = {
    "models": lambda data: race_table(votenet.races(data)),
    "operators": lambda data: race_table(operator_races(data)),
    "waits": wait_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a data set whose val split gives the scans; simulated rooms without it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads")
    for part in options.only:
        rich.print(PARTS[part](options.data))
