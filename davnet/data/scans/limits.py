"""What a scan's header may claim. Readers ask before they set memory aside."""

MOST_POINTS = 200_000_000
MOST_BYTES = 16 * 2**30


def check_bytes(size: int) -> None:
    """Raises ValueError if ``size`` bytes are too many for one scan."""
    if size > MOST_BYTES:
        raise ValueError(
            f"it takes {size / 2**30:,.0f} GiB, and the limit is {MOST_BYTES >> 30} GiB; cut it into parts"
        )


def check_claim(points: int, room: float = MOST_POINTS) -> None:
    """Raises ValueError if a header claims too many ``points``. The file's bytes could hold ``room``."""
    if points > MOST_POINTS:
        raise ValueError(f"it claims {points:,} points, and the limit is {MOST_POINTS:,}")
    if not 0 <= points <= room:
        raise ValueError(f"its header promises {points:,} points, but it holds at most {int(room):,}; it was cut short")
