"""A Sphinx extension that writes a reference page for each package of davnet that has an ``__all__``."""

import importlib
import inspect
import pkgutil
import shutil
from collections.abc import Iterator
from types import ModuleType

from sphinx.application import Sphinx

import davnet


def public_modules() -> Iterator[ModuleType]:
    """Packages and top-level modules. Shallowest first, so that a name is described under its shortest path."""
    modules = pkgutil.walk_packages(davnet.__path__, "davnet.")
    found = [name for _, name, is_package in modules if (is_package or name.count(".") == 1) and "._" not in name]
    for name in sorted(["davnet", *found], key=lambda name: (name.count("."), name)):
        module = importlib.import_module(name)
        if hasattr(module, "__all__"):
            yield module


def directive(name: str, value: object) -> str:
    if inspect.isclass(value):
        return f".. autoclass:: {name}\n   :members:"
    return f".. autofunction:: {name}" if inspect.isroutine(value) else f".. autodata:: {name}"


def page(module: ModuleType, described: dict[int, str]) -> str:
    """``described`` holds the path of each object that has an entry already, by its id. This page's are added."""
    summary, entries = [], []
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            continue
        if described.setdefault(id(value), path) == path:
            entries.append(directive(name, value))
            summary.append(f"   {name}")
        else:
            summary.append(f"   ~{described[id(value)]}")
    title = f"{module.__name__}\n{'=' * len(module.__name__)}"
    table = "\n".join([".. autosummary::", "   :signatures: none", "", *summary])
    parts = title, f".. automodule:: {module.__name__}\n   :no-undoc-members:", table, *entries
    return "\n\n".join(parts) + "\n"


def write_pages(app: Sphinx) -> None:
    folder, described = app.srcdir / "docs" / "api", {}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for module in public_modules():
        (folder / f"{module.__name__}.rst").write_text(page(module, described))


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
