"""TensorBoard's files. tensorboardX's own writer uses a thread, and waits for ever once that has failed."""

import struct
import time
from collections.abc import Mapping

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c
from tensorboardX.summary import scalar


def file_name() -> str:
    """TensorBoard reads a folder's files in the order of their names."""
    return f"events.out.tfevents.{time.time():.6f}"


def opening(first_step: int) -> bytes:
    """What a file starts with. It makes TensorBoard forget what earlier files hold from ``first_step`` on."""
    restart = Event(step=first_step, session_log=SessionLog(status=SessionLog.START))
    return _record(Event(file_version="brain.Event:2")) + _record(restart)


def scalars(step: int, values: Mapping[str, float]) -> bytes:
    """One record that holds ``values`` for ``step``."""
    event = Event(step=step)
    for name, value in values.items():
        event.summary.MergeFrom(scalar(name, value))
    return _record(event)


def _record(event: Event) -> bytes:
    event.wall_time = time.time()
    data = event.SerializeToString()
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(data)), data))
