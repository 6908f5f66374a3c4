"""LAS and LAZ: the points, and the units that the header gives them."""

import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from davnet.data.scans.crs import DEGREES, GEOCENTRIC, Units, geo_key_units, wkt_units
from davnet.data.scans.limits import MOST_POINTS, check_claim
from davnet.structures.features import feature_key
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Table

_COLUMNS = "x", "y", "z", "intensity", "red", "green", "blue"
_CHUNK = 1_000_000
"""Points read at a time, so that a compressed file cannot take memory by claiming more than it holds."""
_PROJECTION_OWNERS, _GEO_KEYS, _WKT = ("LASF_Projection", "liblas"), 34735, 2112
_EVLR_HEADER = struct.Struct("<2x16sHQ32x")
_LONGEST_RECORD = 2**16
_EARTH_RADIUS = 6.37e6


@contextmanager
def _panics_as_errors() -> Iterator[None]:
    """A panic in the LAZ decoder's Rust is no `Exception`, so it would end a whole batch. Its class has no module."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"the LAZ decoder failed ({error}); decompress it with laszip") from error


def read_las(path: Path, _: ScanFormat, extra: Collection[str] = ()) -> Table:
    """Coordinates, intensity and colour, and those dimensions that ``extra`` names."""
    import laspy

    with _panics_as_errors(), laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as file:
        header = file.header
        room = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
        check_claim(header.point_count, MOST_POINTS if header.are_points_compressed else max(0, room))
        names = [name for name in _COLUMNS if name in (*"xyz", *header.point_format.dimension_names)]
        more = [
            name for name in header.point_format.dimension_names if feature_key(name) in extra and name not in names
        ]
        chunks = [[np.array(points[name]) for name in names + more] for points in file.chunk_iterator(_CHUNK)]
    check_claim(header.point_count, sum(len(chunk[0]) for chunk in chunks))
    if not chunks:
        return np.empty((0, 3))
    columns = dict(zip(names + more, map(np.concatenate, zip(*chunks, strict=True)), strict=True))
    # The format has room for intensity and colour whether or not they were measured.
    unused = [
        name for group in (names[3:4], names[4:]) if not any(columns[each].any() for each in group) for name in group
    ]
    return {name: column for name, column in columns.items() if name not in unused}


def las_units(path: Path) -> Units:
    """What the header says, without reading a point."""
    import laspy

    with path.open("rb") as file:
        header = laspy.LasHeader.read_from(file, read_evlrs=False)
        records = dict(_projection_records(header, file))
    directory = records.get(_GEO_KEYS, b"")
    entries = np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist()
    by_keys = geo_key_units({key: value for key, stored_elsewhere, _, value in entries if not stored_elsewhere})
    by_text = wkt_units(records.get(_WKT, b"").decode("latin1"))
    first, second = (by_text, by_keys) if header.global_encoding.wkt else (by_keys, by_text)
    horizontal = first.horizontal or second.horizontal
    return Units(horizontal if _fits(horizontal, header) else None, first.vertical or second.vertical)


def _fits(horizontal: str | None, header: Any) -> bool:
    """Some programs write WGS 84 into every header, whatever the coordinates are."""
    if horizontal == DEGREES:
        return bool(np.abs(header.maxs[:2]).max() <= 360 and (header.maxs - header.mins)[:2].max() < 1)
    return horizontal != GEOCENTRIC or bool(abs(np.linalg.norm(header.maxs) / _EARTH_RADIUS - 1) < 0.02)


def _projection_records(header: Any, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Ids and contents. laspy would load every extended record, and one of waveforms can take gigabytes."""
    for record in reversed(header.vlrs):
        if record.user_id in _PROJECTION_OWNERS and record.record_id in (_GEO_KEYS, _WKT):
            yield record.record_id, record.record_data_bytes()
    start = header.start_of_first_evlr
    for _ in range(header.number_of_evlrs):
        file.seek(start)
        if len(head := file.read(_EVLR_HEADER.size)) < _EVLR_HEADER.size:
            return
        owner, record_id, size = _EVLR_HEADER.unpack(head)
        if owner.rstrip(b"\0").decode("latin1") in _PROJECTION_OWNERS:
            yield record_id, file.read(min(size, _LONGEST_RECORD))
        start += _EVLR_HEADER.size + size
