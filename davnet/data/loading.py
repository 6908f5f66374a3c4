"""Making items ahead of their use, in worker processes."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from torch.utils.data import DataLoader, Dataset

from davnet.errors import InputError

Item = TypeVar("Item")


def load_each(make: Callable[[int], Item], indices: range, workers: int, pin_memory: bool = False) -> Iterator[Item]:
    """``make(index)`` for each index, in order. With no ``workers`` this process does the work."""
    loader = DataLoader(
        _Items(make),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        collate_fn=_unchanged,
        pin_memory=pin_memory,
    )
    for item in loader:
        if isinstance(item, InputError):
            raise item
        yield item


class _Items(Dataset[Item | InputError], Generic[Item]):
    def __init__(self, make: Callable[[int], Item]) -> None:
        self.make = make

    def __getitem__(self, index: int) -> Item | InputError:
        try:
            return self.make(index)
        except InputError as error:
            return error  # If a worker raised it, torch would bury the message in a traceback.


def _unchanged(item: Item) -> Item:
    return item
