"""The files of a data set, by id, and the lists that divide it."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from davnet.errors import InputError
from davnet.files import BLANK, child, open_text, reading

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LISTS_FOLDER = "ImageSets"
_LIST_SUFFIXES = ".txt", ".csv", ".tsv"
_MOST_FAULTS = 20


def files_by_id(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The folder's files of those kinds, by name without suffix. Hidden files are left out."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in suffixes and files.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {files[path.stem].name} are both named {path.stem}; keep one")
    return files


def read_ids(path: Path) -> dict[str, int]:
    """The ids in a list, each once, with the row that it is on. Like a file's name, an id need not be UTF-8."""
    with reading(path, "a list of ids"), open_text(path, errors="surrogateescape") as file:
        lines = [line.strip() for line in file]
    return {name: row for row, line in enumerate(lines, start=1) if (name := line.strip(BLANK)) and line[0] != "#"}


def listed_ids(path: Path, known: Collection[str]) -> list[str]:
    """The ids of ``known`` that the list names. Raises `InputError` if it names any other."""
    ids = []
    for listed, row, found in look_up(path, {each: each for each in known}):
        if found is None:
            raise unknown_id(path, row, listed)
        ids.append(found)
    return list(dict.fromkeys(ids))


def look_up[Item](path: Path, known: Mapping[str, Item]) -> Iterator[tuple[str, int, Item | None]]:
    """Each id in a list, with its row and what it names in ``known``, where a recording's scan is ``monday-a``.

    Lists often give a file's name or path, or are saved in another encoding than the names of the files.
    """
    spelt = {readable(name): item for name, item in known.items()}
    for listed, row in read_ids(path).items():
        *folders, name = re.split(r"[/\\]", readable(listed))
        stems = [name, name.rpartition(".")[0]] if re.search(r"\.[a-z]\w*$", name, re.IGNORECASE) else [name]
        stretches = [folders[i:j] for j in range(len(folders), 0, -1) for i in range(j)]
        guesses = ["-".join([*stretch, stem]) for stretch in [*stretches, []] for stem in stems]
        yield listed, row, known.get(listed) or next((spelt[each] for each in guesses if each in spelt), None)


def unknown_id(path: Path, row: int, listed: str) -> InputError:
    """The error for a row of the list ``path`` that names no file."""
    return InputError(f"{path}, row {row}: there is no scan or label file named {readable(listed)!r}")


def split_lists(root: Path) -> dict[str, Path]:
    """The lists of ids, by split. They may lie beside ``training/`` or in it, whichever folder ``root`` is."""
    if lists := own_lists(root):
        return lists
    if (training := child(root, "training")).is_dir():
        return own_lists(training)
    if (whole := Path(os.path.abspath(root))).name.lower() == "training":  # noqa: PTH100 - It must not follow links.
        return {split: path for split, path in own_lists(whole.parent).items() if split != "test"}
    return {}


def own_lists(folder: Path) -> dict[str, Path]:
    """The lists in the folder's own ``ImageSets/``, by split."""
    folder = child(folder, LISTS_FOLDER)
    lists = files_by_id(folder, _LIST_SUFFIXES) or files_by_id(folder / "Main", _LIST_SUFFIXES)  # As in VOC.
    return {SPLIT_NAMES.get(name.lower(), name.lower()): path for name, path in lists.items()}


def readable(name: str) -> str:
    """A file's name in one Unicode form, and read as Windows' Latin-1 if it is not UTF-8."""
    if name.isascii():
        return name
    if re.search("[\udc80-\udcff]", name):
        name = name.encode(errors="surrogateescape").decode("cp1252", errors="replace")
    return unicodedata.normalize("NFC", name)


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few ``names``, for a message. Semicolons separate them if any holds a comma."""
    separator = "; " if any(", " in name for name in names[:most]) else ", "
    more = f" and {len(names) - most} more" * (len(names) > most)
    return separator.join(map(readable, names[:most])) + more


def raise_faults(faults: Sequence[str]) -> None:
    """One error for the faults of many files, if there are any."""
    if faults:
        more = [f"... and {len(faults) - _MOST_FAULTS} more files"] * (len(faults) > _MOST_FAULTS)
        raise InputError("\n".join([*faults[:_MOST_FAULTS], *more]))
