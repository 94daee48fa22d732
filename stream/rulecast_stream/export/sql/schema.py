"""The columns that SQL is written for, and finding a dotted field among them."""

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
    members: dict[str, "Column"] = field(default_factory=dict)  # Of a struct.
    item: "Column | None" = None  # The values of a map.
    holds: str | None = None  # The field, where that is not the column's name: in the archive.

    @property
    def is_object(self) -> bool:
        return self.kind in ("struct", "map")


class ColumnPath(NamedTuple):
    keys: tuple[str, ...]
    column: Column
    case_clash: str | None = None  # A name that differs from one of the keys only in letter case.
    path: str = ""  # The field that it holds.


@dataclass
class TableSchema:
    root: Column = field(default_factory=lambda: Column("struct"))
    # For the archive, what its files call the time and the topic. Its formats differ in that.
    archive_names: dict[str, set[str]] = field(default_factory=dict)
    is_json: bool = False

    @property
    def is_archive(self) -> bool:
        return bool(self.archive_names)

    def resolve(self, path: str) -> list[ColumnPath]:
        """The columns that a dotted path can name, the one with the longest key first."""
        return list(_resolve(ColumnPath((), self.root), path))

    def overlapping(self, path: str) -> list[ColumnPath]:
        """The columns above, at and under a dotted path. Maps are not entered."""
        return list(_overlapping(ColumnPath((), self.root), path + "."))

    def may_hold(self, path: str) -> bool:
        under = (each.path.startswith(path + ".") for each in self.overlapping(path))
        return bool(self.resolve(path)) or any(under)


def _resolve(parent: ColumnPath, path: str) -> Iterator[ColumnPath]:
    yield from _children(parent, path)
    for dot in reversed([at for at, char in enumerate(path) if char == "."]):
        for child in _children(parent, path[:dot]):
            yield from _resolve(child, path[dot + 1 :])


def _overlapping(parent: ColumnPath, prefix: str) -> Iterator[ColumnPath]:
    for key, column in parent.column.members.items():
        child_prefix = _path_below(parent, column.holds or key) + "."
        if child_prefix.startswith(prefix) or prefix.startswith(child_prefix):
            yield (child := _child(parent, key, column))
            yield from _overlapping(child, prefix)


def _children(parent: ColumnPath, name: str) -> list[ColumnPath]:
    """An archive of both formats can have two columns for a field."""
    if item := parent.column.item:
        return [_child(parent, name, item)]
    members = parent.column.members.items()
    return [_child(parent, key, each) for key, each in members if (each.holds or key) == name]


def _child(parent: ColumnPath, key: str, column: Column) -> ColumnPath:
    members = parent.column.members
    clashes = (each for each in members if each != key and each.lower() == key.lower())
    clash, path = parent.case_clash or next(clashes, None), _path_below(parent, column.holds or key)
    return ColumnPath((*parent.keys, key), column, clash, path)


def _path_below(parent: ColumnPath, name: str) -> str:
    return f"{parent.path}.{name}" if parent.keys else name
