"""Packages that only some users need."""

import importlib
from typing import Any

from davnet.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional package, or raise an error that names the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(f"{purpose} needs {package}: 'pip install {package}', or davnet's extra {extra!r}") from error
