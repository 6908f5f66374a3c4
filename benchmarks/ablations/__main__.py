"""Trains every row that has no result yet, one on each core, and prints the mean and spread over seeds."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from benchmarks.ablations.tables import FOLDERS, TABLES


def summary(values):
    digits = 2 if max(values) < 1 else 1
    return f"{np.mean(values):.{digits}f}" + (f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else "")


def as_trained(run, seed):
    """Rows that differ only in which stage's output they score share their training."""
    refiner = run.recipe.model.refiner
    return replace(
        run, recipe=run.recipe.replace({"model.refiner": refiner and refiner.replace(auxiliary=False)}, seed=seed)
    )


def print_table(name, options, pool):
    rows, seeds = TABLES[name](options), range(1 if name == "bins" else options.seeds)
    runs = {row: [as_trained(run, seed) for seed in seeds] for row, run in rows.items()}
    distinct = {run.key(): run for each in runs.values() for run in each}
    pending = {key: pool.submit(run.result, options.out) for key, run in distinct.items()}
    print(f"\n{name}, seeds: {len(seeds)}")
    for row, run in rows.items():
        results = [pending[each.key()].result() for each in runs[row]]
        stage = "first" if run.recipe.model.refiner and run.recipe.model.refiner.auxiliary else "last"
        cells = [f"{key} {summary([each[stage][key] for each in results])}" for key in results[0][stage]]
        print(row, *cells, f"{np.mean([each['seconds'] for each in results]):.0f} s", sep=" | ", flush=True)
        for key in results[0]["beliefs"] if name == "auto" else ():
            print(f"  {key}: {summary([each['beliefs'][key] for each in results])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tabletop", help="a folder of real scans, with train and val splits")
    parser.add_argument("--kitti", help="a folder in KITTI's layout, with train and val splits")
    parser.add_argument("--only", nargs="+", choices=TABLES, help="by default, every table whose data is given")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="runs/ablations", help="keeps each run's result; empty it to start afresh")
    options = parser.parse_args()
    possible = [name for name in TABLES if name not in FOLDERS or getattr(options, FOLDERS[name])]
    for name in set(options.only or ()) - set(possible):
        parser.error(f"the table {name} needs --{FOLDERS[name]}")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name in options.only or possible:
            print_table(name, options, pool)
