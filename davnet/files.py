"""Reading and writing files safely."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from davnet.errors import DavnetError, InputError

type PathLike = str | os.PathLike[str]

BLANK = ' \t\r\n,;"'
"""A row of nothing else is empty."""


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomic_write(path) as file:
        file.write(f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode())


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def open_text(path: Path, errors: str = "strict") -> TextIO:
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # As Excel and PowerShell save text.
    return path.open(encoding="utf-16" if wide else "utf-8-sig", errors=errors)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """A text file's lines with their numbers, without those that are blank or hold only separators."""
    with reading(path, "UTF-8 text"), open_text(path) as file:
        return [(number, line.strip()) for number, line in enumerate(file, start=1) if line.strip().strip(BLANK)]


def child(root: Path, name: str) -> Path:
    """In any letter case."""
    return next((path for path in root.iterdir() if path.name.lower() == name.lower()), root / name)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a parser raises as a fault of the file at ``path``."""
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}")
    try:
        yield
    except DavnetError:
        raise
    except MemoryError:
        raise InputError(f"{path}: reading it as {kind} needs more memory than there is") from None
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {kind}: {error}") from error
