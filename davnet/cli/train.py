from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Data, Plugins, Settings, Workers, import_plugins, parse_settings


def train(
    recipe: Annotated[str, typer.Argument(help="'auto', a published recipe's name, or a run's recipe.json.")],
    data: Data,
    out: Annotated[Path | None, typer.Option(help="The run's folder.  [default: runs/RECIPE-DATA]")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Fit the schedule into this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the schedule into this many minutes.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Scenes in each step.")] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the folder.")] = False,
    init: Annotated[Path | None, typer.Option(help="A model or checkpoint to take the first weights from.")] = None,
    settings: Settings = None,
    plugins: Plugins = None,
    workers: Workers = 0,
) -> None:
    """Train a detector, and score it on the val split if there is one."""
    from davnet.data.datasets import dataset_splits
    from davnet.training.run_folder import RunFolder

    import_plugins(plugins)
    folder = RunFolder(out or Path("runs") / f"{Path(recipe).stem}-{data.resolve().name}")
    davnet.train(
        davnet.recipes.Recipe.from_file(recipe) if recipe.endswith(".json") else recipe,
        data,
        folder.root,
        val=data if "val" in dataset_splits(data) else None,
        steps=steps,
        minutes=minutes,
        batch_size=batch_size,
        seed=seed,
        overrides=parse_settings(settings),
        resume=resume,
        init=init,
        workers=workers,
    )
    typer.echo(f"Saved {folder.model}")
