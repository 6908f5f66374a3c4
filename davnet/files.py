"""Reading and writing files safely."""

import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from pydantic import ValidationError

from davnet.errors import DavnetError, InputError, field_faults

type PathLike = str | os.PathLike[str]

BLANK = ' \t\r\n,;"'
"""A row of nothing else is empty."""


def as_path(path: PathLike) -> Path:
    """With ``~`` expanded, which no shell has done in Python or after ``--out=``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises on names such as ~draft.ply.


def printable(name: str) -> str:
    """A file's name that is not UTF-8 holds bytes that no font or page takes. They are read as Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def refuse_to_replace(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Raise if ``output`` is one of the ``inputs``, by whatever name: through a link, or as a hard link."""
    refuse_to_replace_any([output], inputs)


def refuse_to_replace_any(
    outputs: Iterable[PathLike], inputs: Iterable[PathLike | None], cure: str = "write to another file"
) -> None:
    """Raise if any of the ``outputs`` is the same file as one of the ``inputs``, by whatever path."""
    written = {identity: output for output in outputs if (identity := _identity(output))}
    for each in inputs if written else ():
        if each is not None and (identity := _identity(each)) in written:
            output = written[identity]
            which = "an input" if as_path(each) == as_path(output) else f"the input {each}"
            raise InputError(f"{output} is {which}, and would be overwritten; {cure}")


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
    """Write ``path`` atomically."""
    with atomic_write(path) as file:
        # The bytes of a file name that is not UTF-8 become JSON's own escapes, which read back as that name.
        file.write(f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace"))


def read_json(path: Path) -> Any:
    """Its value. An error names the file."""
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """For reading, as UTF-16 if it has that byte order mark, and else as UTF-8."""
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
    except BaseException as error:
        # A parser written in Rust panics with an error of its own, which is no Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = "; ".join(field_faults(error)) if isinstance(error, ValidationError) else error
        raise InputError(f"{path}: cannot be read as {kind}: {cause}") from error
