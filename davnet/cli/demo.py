import itertools
from pathlib import Path
from typing import Annotated

import rich
import typer

import davnet

VAL_ROOMS = 100
TRAIN_ROOMS_A_MINUTE = 400


def demo(
    out: Annotated[Path | None, typer.Option(help="The run's folder.  [default: a new runs/demo-N]")] = None,
    minutes: Annotated[float, typer.Option(min=0.01, help="How long to train.")] = 2.6,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train DAVNet on simulated rooms, score it on unseen ones, and draw what it finds."""
    out = out or next(path for n in itertools.count(1) if not (path := Path(f"runs/demo-{n}")).exists())
    count = round(TRAIN_ROOMS_A_MINUTE * min(minutes, 10))
    typer.echo(f"Simulating {count} rooms to train on, and {VAL_ROOMS} to score.")
    rooms = davnet.data.simulate_rooms(VAL_ROOMS + count, seed)
    unseen, seen = rooms[:VAL_ROOMS], rooms[VAL_ROOMS:]
    detector = davnet.train("auto", seen, out, minutes=minutes, seed=seed)
    rich.print(davnet.evaluate(detector, unseen))

    view = davnet.show(max(unseen[:10], key=lambda room: len(room.names)), detector, title="An unseen simulated room")
    for name in ("detections.png", "detections.html"):
        view.save(out / name)
    typer.echo(f"Saved model.safetensors, report.html, detections.png and detections.html in {out}")
