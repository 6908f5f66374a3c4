"""Which files of a plain data set belong to which split."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from davnet.data import labels
from davnet.data.labels import labelcloud
from davnet.data.layouts.listing import SPLIT_NAMES, files_by_id, look_up, unknown_id
from davnet.data.layouts.parts import Part, find_parts, splits_of
from davnet.data.scans import READERS
from davnet.errors import InputError


@dataclass(frozen=True)
class Entry:
    """A scan, a label file, or both."""

    part: Part
    stem: str
    scan: Path | None
    labels: Path | None
    id: str


class Contents:
    """The scans and label files of a plain data set, and its ``splits``."""

    def __init__(self, root: Path) -> None:
        parts = find_parts(root)
        self.splits = splits_of(parts)
        self._entries = {part: _entries(part, prefix) for part, prefix in _prefixes(parts).items()}

    def everything(self) -> list[Entry]:
        """The entries of all parts that are used, labelled or not."""
        return [entry for part, entries in self._entries.items() if part.used for entry in entries]

    def of_split(self, split: str | None, strict: bool = True) -> list[Entry]:
        """The split's entries, or all labelled ones. ``strict`` refuses a listed id that fits no file, or several."""
        if split is None:
            return sorted((entry for entry in self.everything() if entry.labels), key=lambda entry: entry.id)
        paths = dict.fromkeys(part.lists[split] for part in self._entries if part.used and split in part.lists)
        listed = [entry for path in paths for entry in self._listed(path, split, strict)]
        by_folder = [entry for entry in self.of_split(None) if entry.part.split == split]
        if by_folder and any(entry.part.lists for entry in by_folder):
            others = {each.labels for each in self._all_listed()}
            by_folder = [entry for entry in by_folder if entry.labels not in others]
        return list(dict.fromkeys(listed + by_folder))

    def outside(self, splits: Collection[str]) -> list[Path]:
        """The scans that have labels, and are in none of ``splits``, or else in no part of an undivided set."""
        wanted = [split for split in self.splits if split in splits] if self.splits else [None]
        used = {entry.labels for split in wanted for entry in self.of_split(split, strict=False)}
        entries = (entry for entries in self._entries.values() for entry in entries)
        return [entry.scan for entry in entries if entry.scan and entry.labels and entry.labels not in used]

    def _all_listed(self) -> Iterator[Entry]:
        for path, split in {path: split for part in self._entries for split, path in part.lists.items()}.items():
            yield from self._listed(path, split, strict=False)

    def _listed(self, path: Path, split: str, strict: bool) -> Iterator[Entry]:
        entries = [entry for entry in self.everything() if entry.part.lists.get(split) == path]
        known = defaultdict[str, list[Entry]](list)
        for entry in entries:
            place = entry.part.place
            for depth in range(len(place) + 1):  # monday-a is also known as a, if no other recording has one.
                known["-".join([*place[depth:], entry.stem])].append(entry)
        for listed, row, matches in look_up(path, known):
            found = _likeliest(matches or [], split)
            if len(found) == 1:
                yield _without_split_folder(found[0], listed)
            elif strict and found:
                raise InputError(f"{path}, row {row}: {listed!r} could be {found[0].id} or {found[1].id}; say which")
            elif strict:
                raise unknown_id(path, row, listed)


def _likeliest(matches: list[Entry], split: str) -> list[Entry]:
    """training/ and testing/ often number their scans alike. Val's lie in training/, unless it has its own folder."""
    for wanted in (split, "test" if split == "test" else "train"):
        if found := [each for each in matches if wanted in (SPLIT_NAMES.get(name.lower()) for name in each.part.place)]:
            return found
    return matches


def _without_split_folder(entry: Entry, listed: str) -> Entry:
    """A scan of training/ keeps its plain name, as its saved results do, if the list calls it that."""
    place = entry.part.place
    plain = len(place) == 1 and place[0].lower() in SPLIT_NAMES and listed == entry.stem
    return replace(entry, id=entry.stem) if plain else entry


def _prefixes(parts: list[Part]) -> dict[Part, str]:
    """What each part's ids start with: its place, less a folder such as train/ where that leaves them distinct."""
    prefixes, taken = {}, set()
    for part in parts:
        short = tuple(name for name in part.place if name.lower() not in SPLIT_NAMES)
        place = part.place if part.lists or (part.split, short) in taken else short
        taken.add((part.split, place))
        prefixes[part] = "".join(f"{name}-" for name in place)
    return prefixes


def _entries(part: Part, prefix: str) -> list[Entry]:
    scans = files_by_id(part.scans, READERS)
    found = files_by_id(part.labels, labels.SUFFIXES)
    label_files = {stem: path for stem, path in found.items() if path.name != labelcloud.SETTINGS}
    return [Entry(part, stem, scans.get(stem), label_files.get(stem), prefix + stem) for stem in scans | label_files]
