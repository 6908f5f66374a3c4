"""Reading and writing files safely."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from davnet.errors import DavnetError, InputError

PathLike: TypeAlias = str | os.PathLike[str]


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


def read_lines(path: Path) -> list[tuple[int, str]]:
    """A text file's lines with their numbers, without those that are blank or hold only separators."""
    with reading(path, "UTF-8 text"):
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As Excel and PowerShell save text.
        lines = data.decode("utf-16" if wide else "utf-8-sig").splitlines()
    return [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip().strip(' \t,;"')]


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a parser raises as a fault of the file at ``path``."""
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}")
    try:
        yield
    except DavnetError:
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {kind}: {error}") from error
