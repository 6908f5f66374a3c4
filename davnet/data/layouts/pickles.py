"""Reading the plain data in a pickle. Nothing that it names is imported or called, not even NumPy."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np


def read_pickle(path: Path) -> Any:
    """Containers, text and numbers. Arrays come back as nested lists."""
    with path.open("rb") as file:
        return _plain(_Unpickler(file).load(), {})


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        self.code, self.order = str(code), "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = str(state[1])

    def values(self, data: Any, shape: tuple[int, ...] = (), order: Any = "C") -> Any:
        if isinstance(data, list):  # An array of objects.
            return data
        if 0 in shape or self.code == "U0":
            return [] if shape else ""
        return np.frombuffer(data, np.dtype(self.order + self.code)).reshape(shape, order=order).tolist()


class _Array:
    def __init__(self, *_: object) -> None:
        self.values: Any = []

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, by_column, data = state[-4:]
        self.values = kind.values(data, shape, "F" if by_column else "C")


_STAND_INS = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): None,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, data: kind.values(data),
    ("numpy.core.numeric", "_frombuffer"): lambda data, kind, shape, order: kind.values(data, shape, order),
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): lambda items=(): dict(items),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = module.replace("._core", ".core"), name
        if key not in _STAND_INS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and only plain data is read")
        stand_in: Any = _STAND_INS[key]
        return lambda *arguments: stand_in(*arguments)  # A new function, so that the pickle cannot alter ours.


def _plain(node: Any, done: dict[int, Any]) -> Any:
    """``done`` keeps a container that is named many times from being walked as often."""
    if isinstance(node, _Array):
        return node.values
    if not isinstance(node, dict | list | tuple):
        return node
    if id(node) not in done:
        done[id(node)] = (
            {key: _plain(value, done) for key, value in node.items()}
            if isinstance(node, dict)
            else [_plain(each, done) for each in node]
        )
    return done[id(node)]
