"""Times davnet beside its peers, and then everything else that a user waits for."""

import argparse

import rich
import torch
from rich.table import Table

from benchmarks import operators, votenet, waits


def race_table(races):
    table = Table("work", "fastest peer", "peer", "davnet", "ratio", "goal")
    for race in races:
        ratio, costs = race.theirs / race.ours, (f"{each:.1f} {race.unit}" for each in (race.theirs, race.ours))
        verdict = f"{race.goal}: {'met' if ratio >= race.goal else 'MISSED'}"
        table.add_row(race.title, race.peer, *costs, f"{ratio:.1f}", verdict)
    return table


def wait_table(data):
    table = Table("work", "N", "ms", "ms at 10 N")
    for title, size, seconds in waits.rows(data):
        table.add_row(title, f"{size:,}" if size else "", *(f"{1000 * each:.1f}" for each in seconds))
    return table


PARTS = {
    "models": lambda data: race_table(votenet.races(data)),
    "operators": lambda data: race_table(operators.races(data)),
    "waits": wait_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a data set whose val split gives the scans; simulated rooms without it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads, with {options.data or 'simulated rooms'}")
    for part in options.only:
        rich.print(PARTS[part](options.data))
