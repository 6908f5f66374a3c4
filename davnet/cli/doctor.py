import importlib.metadata
import platform

import rich
import typer
from rich.table import Table
from rich.text import Text

from davnet.errors import DavnetError

_PACKAGES = ("davnet", "torch", "numpy", "pydantic", "lightning-fabric", "cuda-bindings")


def doctor() -> None:
    """Report versions and devices, and check each operator against its reference on this machine."""
    import torch

    from davnet.ops import cuda
    from davnet.ops.selftest import check_operators

    typer.echo(f"Python {platform.python_version()} on {platform.platform()}")
    # Only torch's own version names its build, as in 2.16.0+cu132.
    versions = {package: _version(package) for package in _PACKAGES} | {"torch": torch.__version__}
    typer.echo(", ".join(f"{package} {version}" for package, version in versions.items()))
    devices = {torch.device("cpu"): f"{platform.machine()}, {torch.get_num_threads()} threads"}
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        devices[torch.device("cuda", index)] = (
            f"{card.name}, sm_{card.major}{card.minor}, {card.total_memory >> 30} GiB"
        )
    for device, description in devices.items():
        typer.echo(f"{device}: {description}")
    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    typer.echo(f"This torch is built for {built_for}, and sees {len(devices) - 1} GPUs.")

    columns = {str(device): check_operators(device) for device in devices}
    table = Table("operator", *columns)
    for row in zip(*columns.values(), strict=True):
        table.add_row(row[0].operator, *(Text(f"{each.backend}: {'WRONG' if each.fault else 'ok'}") for each in row))
    rich.print(table)
    if len(devices) > 1:
        typer.echo(f"Compiled CUDA kernels are kept in {cuda.compiler.cache_folder()}")
    faults = [f"{each.operator} on {name}: {each.fault}" for name in columns for each in columns[name] if each.fault]
    if faults:
        raise DavnetError("these operators differ from their references:\n  " + "\n  ".join(faults))
    if cuda.failures:
        causes = "".join(f"\n  {operator}: {cause}" for operator, cause in cuda.failures.items())
        raise DavnetError(f"these operators have no CUDA kernel here, so their much slower references run:{causes}")


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"
