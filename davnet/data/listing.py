"""The files of a data set, by id, and the lists that divide it."""

import re
from collections.abc import Collection
from pathlib import Path

from davnet.errors import InputError
from davnet.files import BLANK, child, read_lines

SPLIT_NAMES = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def files_by_id(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The folder's files of those kinds, by name without suffix. Hidden files are left out."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in suffixes and files.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {files[path.stem].name} are both named {path.stem}; keep one")
    return files


def read_ids(path: Path) -> dict[str, int]:
    """The ids in a list, each once, with the row that it is on."""
    return {line.strip(BLANK): number for number, line in read_lines(path) if not line.startswith("#")}


def listed_ids(path: Path, known: Collection[str]) -> list[str]:
    ids = []
    for listed, number in read_ids(path).items():
        is_file_name = listed not in known and re.search(
            r"\.[a-z]\w*$", listed, re.IGNORECASE
        )  # Lists often give them.
        ids.append(Path(listed).stem if is_file_name else listed)
        if ids[-1] not in known:
            raise InputError(f"{path}, row {number}: there is no scan or label file named {listed!r}")
    return list(dict.fromkeys(ids))


def split_lists(root: Path) -> dict[str, Path]:
    lists = files_by_id(child(root, "ImageSets"), (".txt", ".csv", ".tsv"))
    return {SPLIT_NAMES.get(name.lower(), name.lower()): path for name, path in lists.items()}
