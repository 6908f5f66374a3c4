"""Reading and writing files safely."""

import codecs
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from davnet.errors import DavnetError, InputError

type PathLike = str | os.PathLike[str]

BLANK = ' \t\r\n,;"'
"""A row of nothing else is empty."""


def as_path(path: PathLike) -> Path:
    """With ``~`` expanded, which no shell has done in Python or after ``--out=``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises on names such as ~draft.ply.


def refuse_to_replace(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Raise if ``output`` is one of the ``inputs``, by whatever name: through a link, or as a hard link."""
    if (written := _identity(output)) is None:
        return
    for each in inputs:
        if each is not None and _identity(each) == written:
            which = "an input" if as_path(each) == as_path(output) else f"the input {each}"
            raise InputError(f"{output} is {which}, and would be overwritten; write to another file")


def _identity(path: PathLike) -> tuple[int, int] | str | None:
    """The same for every name of one file. None if there is no such file."""
    real = os.path.realpath(as_path(path))  # Also sees through new/../file, where the folder is yet to be made.
    try:
        status = Path(real).stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else real  # Some network shares number no file.


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add ``path`` to errors that name no file, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with naming(path), partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomic_write(path) as file:
        # The bytes of a file name that is not UTF-8 become JSON's own escapes, which read back as that name.
        file.write(f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace"))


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
