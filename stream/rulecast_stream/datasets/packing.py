"""Putting neighbours together until they are worth a task, or a read, of their own."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def pack_by_size(
    items: Iterable[_Item], size_of: Callable[[_Item], int], least: int
) -> Iterator[list[_Item]]:
    """Each list but the last reaches `least`, and ends as soon as it does."""
    pack: list[_Item] = []
    size = 0
    for item in items:
        pack.append(item)
        if (size := size + size_of(item)) >= least:
            yield pack
            pack, size = [], 0
    if pack:
        yield pack
