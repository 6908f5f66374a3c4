"""A run's scenes: reading them, dividing them, and looking them over."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import rich

from davnet.checks import examine, overlap
from davnet.data import DataSource, as_scenes
from davnet.data.datasets import dataset_splits, format_for, is_folder, is_undivided
from davnet.data.splitting import SplitRecord, split_scenes
from davnet.errors import InputError
from davnet.files import atomic_write
from davnet.scan_format import STANDARD, ScanFormat
from davnet.scene import Scene

_MOST_CHECKED = 100


@dataclass(frozen=True)
class RunData:
    train: list[Scene]
    val: list[Scene]
    scan_format: ScanFormat
    split_here: bool
    """Whether ``val`` was set aside from an undivided folder."""

    @classmethod
    def read(
        cls, data: DataSource, val: DataSource | None, scan_format: ScanFormat, earlier: SplitRecord | None
    ) -> Self:
        """``earlier`` is the split that the run's first weights were trained with."""
        scan_format = format_for(data, scan_format)
        train, scored = as_scenes(data, "train", scan_format), list[Scene]()
        split_here = is_undivided(data) and (val is None or (is_folder(val) and Path(val).samefile(str(data))))
        if split_here:
            train, scored = split_scenes(train, earlier)
        elif val is not None or (is_folder(data) and "val" in dataset_splits(data)):
            scored = as_scenes(data if val is None else val, "val", scan_format)
        if scored and not any(scene.names for scene in scored):
            warnings.warn(f"none of the {len(scored)} val scenes has a box, so the run is not scored", stacklevel=3)
            train, scored = train + scored * split_here, []
        return cls(train, scored, scan_format, split_here and bool(scored))

    def split_record(self) -> SplitRecord | None:
        return SplitRecord.of(self.train, self.val) if self.split_here else None

    def check(self, show: bool) -> None:
        findings = examine(self.train[:: 1 + (len(self.train) - 1) // _MOST_CHECKED], self.scan_format)
        if findings.faults:
            raise InputError(
                "\n".join([*findings.faults, "'davnet check' shows more; --no-check (check=False) trains regardless"])
            )
        if message := overlap(self.train, self.val):
            warnings.warn(message, stacklevel=3)
        if show:
            rich.print(findings)
        if show and self.scan_format != STANDARD:
            print(f"The files are read with {self.scan_format}.")

    def record_split(self, folder: Path, show: bool) -> None:
        if not self.split_here:
            return
        for split, scenes in (("train", self.train), ("val", self.val)):
            with atomic_write(folder / f"{split}.txt") as file:
                file.writelines(f"{scene.id}\n".encode(errors="surrogateescape") for scene in scenes)
        if show:
            print(f"The data has no split, so {len(self.val)} scenes are set aside for val, and listed in {folder}.")
