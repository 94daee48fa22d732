"""The columns that SQL is written for, and where a field may lie among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

MIXED = "mixed"  # Files or events disagree about its type.
UNSUPPORTED = "unsupported"


@dataclass
class Column:
    """A column, or a member of one.

    The kinds that SQL can read are integer, float, float32, decimal, boolean, string, date, uuid,
    binary, list and null, and the text of a CSV cell ("cell") or a folder's name ("label").
    """

    kind: str
    members: dict[str, "Column"] = field(default_factory=dict)  # A struct's.
    item: "Column | None" = None  # A map's values.

    @property
    def is_object(self) -> bool:
        return self.kind in ("struct", "map")


class ColumnPath(NamedTuple):
    keys: tuple[str, ...]
    column: Column
    rival: str | None = None  # A sibling on the way whose name differs only in letter case.

    @property
    def path(self) -> str:
        return ".".join(self.keys)


@dataclass
class TableSchema:
    root: Column = field(default_factory=lambda: Column("struct"))
    is_archive: bool = False
    is_json: bool = False

    def spellings(self, path: str) -> list[ColumnPath]:
        """The places that may hold a field, the longest key first."""
        return list(_spellings(ColumnPath((), self.root), path))

    def around(self, path: str) -> list[ColumnPath]:
        """The places above, at and under a field, without entering maps."""
        return list(_around(ColumnPath((), self.root), path + "."))

    def may_hold(self, path: str) -> bool:
        under = (place.path.startswith(path + ".") for place in self.around(path))
        return bool(self.spellings(path)) or any(under)


def _spellings(outer: ColumnPath, path: str) -> Iterator[ColumnPath]:
    if place := _enter(outer, path):
        yield place
    for dot in reversed([at for at, char in enumerate(path) if char == "."]):
        if place := _enter(outer, path[:dot]):
            yield from _spellings(place, path[dot + 1 :])


def _around(outer: ColumnPath, prefix: str) -> Iterator[ColumnPath]:
    for key in outer.column.members:
        own = ".".join([*outer.keys, key, ""])
        if (own.startswith(prefix) or prefix.startswith(own)) and (place := _enter(outer, key)):
            yield place
            yield from _around(place, prefix)


def _enter(outer: ColumnPath, key: str) -> ColumnPath | None:
    members = outer.column.members
    inner = outer.column.item or members.get(key)
    if inner is None:
        return None
    rivals = (each for each in members if each != key and each.lower() == key.lower())
    return ColumnPath((*outer.keys, key), inner, outer.rival or next(rivals, None))
