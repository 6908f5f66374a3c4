"""A run's scenes: reading, splitting and checking them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import rich

from davnet.data import DataSource, PreprocessingConfig, as_scenes
from davnet.data.checks import examine, label_faults
from davnet.data.datasets import dataset_splits, format_for, is_folder, read_splits
from davnet.data.formatted import format_of_scene
from davnet.data.layouts.listing import some_of
from davnet.data.splits.sketches import Sketch, sketch_all
from davnet.data.splits.split_record import SplitRecord, on_side
from davnet.data.splits.splitting import VAL_SHARE, choose_sides
from davnet.errors import InputError
from davnet.files import as_path, atomic_write
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scene

_MOST_CHECKED = 100


@dataclass(frozen=True)
class RunData:
    """A run's training and validation scenes, and the format that they were read with."""

    train: list[Scene]
    val: list[Scene]
    scan_format: ScanFormat
    split_here: bool
    """Whether ``val`` was set aside from an undivided folder."""
    unused: list[Scene]
    """Frames of that folder that are too like val's to be trained on."""
    sketches: Mapping[Scene, Sketch]
    record: SplitRecord | None

    @classmethod
    def read(
        cls, data: DataSource, val: DataSource | None, scan_format: ScanFormat, earlier: SplitRecord | None
    ) -> Self:
        """Read both splits. ``earlier`` is the split that the run's first weights were trained with.

        Every scan is read once, so that a damaged one stops the run before it starts.
        """
        scan_format = format_for(data, scan_format)
        train, given = _train_and_val(data, val, scan_format)
        scored, unused, split_here = given or [], list[Scene](), given is None
        sketches = dict(zip(train + scored, sketch_all(train + scored, occupancy=split_here), strict=True))
        if split_here:
            train, scored, unused = _divide(train, sketches, earlier)

        # Scenes that were made in code may differ next time, and are not recorded.
        record = SplitRecord() if earlier else None
        if is_folder(data):
            record = SplitRecord.of(train, scored, unused, lambda scene: sketches[scene].digest)
        record = record and record.replace(set_aside=split_here).after(earlier)

        if scored and not any(scene.names for scene in scored):
            warnings.warn(f"none of the {len(scored)} val scenes has a box, so the run is not scored", stacklevel=3)
            if record and split_here:  # It still holds the division, which a resumed run repeats.
                record = record.replace(also_trained=(*record.also_trained, *record.val, *record.unused))
                train += scored + unused
            scored, unused = [], []
        if unused:
            warnings.warn(
                f"{len(unused)} scans are left out of training, since they nearly repeat scans of val: "
                f"{some_of([scene.id for scene in unused])}",
                stacklevel=3,
            )
        return cls(train, scored, scan_format, split_here and bool(scored), unused, sketches, record)

    def split_record(self) -> SplitRecord | None:
        """The digests of the scenes in each split, which the model stores."""
        return self.record

    def check_features(self, preprocessing: PreprocessingConfig) -> None:
        """Raise an `InputError` that names the scans that lack a feature which the model takes."""
        needed = {
            "colour": preprocessing.colour,
            "intensity": preprocessing.intensity and preprocessing.missing_intensity is None,
        }
        for name in filter(needed.get, needed):
            lacking = [scene.id for scene in self.train + self.val if name not in self.sketches[scene].features]
            if lacking:
                raise InputError(
                    f"this model needs {name}, and {len(lacking)} scans have none (--columns names a table's "
                    f"columns): {some_of(lacking)}"
                )
        if preprocessing.features:
            sketch_all(self.train + self.val, features=preprocessing.features)

    def check(self, show: bool) -> None:
        """Raise `InputError` for faulty labels, and warn if val was trained on. ``show`` prints the findings."""
        findings = examine(self.train[:: 1 + (len(self.train) - 1) // _MOST_CHECKED], self.scan_format)
        if faults := list(dict.fromkeys([*findings.faults, *label_faults(self.train, self.val)])):
            raise InputError(
                "\n".join([*faults, "'davnet check' shows more; --no-check (check=False) trains regardless"])
            )
        if seen := self._seen_in_val():
            warnings.warn(
                f"{len(seen)} scans are in both train and val, or were trained on before this run, which flatters "
                f"scores: {some_of(seen)}",
                stacklevel=3,
            )
        if show:
            rich.print(findings)
            for each in dict.fromkeys(map(format_of_scene, self.train)):
                if each != STANDARD:
                    print(f"The files are read with {each}.")

    def record_split(self, folder: Path, show: bool) -> None:
        """List the scenes of each split in ``folder``, if this run divided them. ``show`` says so."""
        if not self.split_here:
            return
        lists = {"train": self.train, "val": self.val} | ({"unused": self.unused} if self.unused else {})
        for split, scenes in lists.items():
            with atomic_write(folder / f"{split}.txt") as file:
                file.writelines(f"{scene.id}\n".encode(errors="surrogateescape") for scene in scenes)
        if show:
            print(f"The data has no split, so {len(self.val)} scenes are set aside for val, and listed in {folder}.")

    def _seen_in_val(self) -> list[str]:
        trained = {self.sketches[scene].digest for scene in self.train} - {""}
        digests = [self.sketches[scene].digest for scene in self.val]
        before = self.record.sides(self.val, digests) if self.record else [None] * len(self.val)
        rows = zip(self.val, digests, before, strict=True)
        return [scene.id for scene, digest, side in rows if scene.names and (digest in trained or side == "train")]


def _train_and_val(
    data: DataSource, val: DataSource | None, scan_format: ScanFormat
) -> tuple[list[Scene], list[Scene] | None]:
    """The scenes of train and val. Val is None if it has yet to be set aside."""
    if is_folder(data) and (val is None or (is_folder(val) and as_path(val).resolve() == as_path(data).resolve())):
        if not (splits := dataset_splits(data)):
            return as_scenes(data, "train", scan_format), None
        if val is not None or "val" in splits:
            train, scored = read_splits(data, ["train", "val"], scan_format)
            return train, scored
    return as_scenes(data, "train", scan_format), [] if val is None else as_scenes(val, "val", scan_format)


def _divide(scenes: list[Scene], sketches: Mapping[Scene, Sketch], earlier: SplitRecord | None) -> list[list[Scene]]:
    """Train, val, and the scenes that are too like val's to be trained on."""
    sides = choose_sides(scenes, [sketches[scene] for scene in scenes], earlier)
    if "val" not in sides and VAL_SHARE * len(scenes) >= 1:
        warnings.warn(
            f"none of the {len(scenes)} scans can be set aside, so the run is not scored: each was trained on, nearly "
            "repeats the others, or holds most of a class. Label scans of another scene.",
            stacklevel=4,
        )
    return [on_side(scenes, sides, "train"), on_side(scenes, sides, "val"), on_side(scenes, sides, "unused")]
