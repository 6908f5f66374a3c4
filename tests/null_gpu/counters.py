"""What a piece of work asks of the null GPU."""

import ctypes

_LIBRARY = ctypes.CDLL("libcuda.so.1")
_KINDS = {"torch kernels": "launch", "other kernels": "drv", "products": "gemm", "copies": "copy"}
_OTHER = {"waits": "sync", "graph replays": "graph"}


def counts():
    found = {name: ctypes.c_long.in_dll(_LIBRARY, f"n_{key}").value for name, key in (_KINDS | _OTHER).items()}
    return found | {"launches": sum(found[name] for name in _KINDS)}


def measure(work, warm):
    """The counts of one call, after ``warm`` others."""
    for _ in range(warm):
        work()
    before = counts()
    work()
    return {name: value - before[name] for name, value in counts().items()}
