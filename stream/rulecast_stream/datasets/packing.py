"""Grouping consecutive small items, so that each task or read is worth its overhead."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def pack_by_size(
    items: Iterable[_Item], size_of: Callable[[_Item], int], min_size: int
) -> Iterator[list[_Item]]:
    """Each list ends as soon as its total reaches `min_size`. The last may be smaller."""
    pack: list[_Item] = []
    size = 0
    for item in items:
        pack.append(item)
        if (size := size + size_of(item)) >= min_size:
            yield pack
            pack, size = [], 0
    if pack:
        yield pack
