"""What `rules list` and `bands list` share: rows, printed as columns or as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from stream.clock import to_iso
from stream.control.topic import Entry
from stream.rules.reasons import one_line
from trainer.release.status import Status

Row = dict[str, Any]


def latest_runs(entries: Iterable[Entry], kind: str) -> dict[str, Row | None]:
    """How each model's or series' training last ended, and when."""
    runs = ((entry, Status.of(entry)) for entry in entries if entry.kind == kind)
    return {
        entry.name: status and status._asdict() | {"at": moment(entry.written_ms)}
        for entry, status in runs
    }


def moment(time_ms: int) -> str:
    return to_iso(time_ms)[:-5] + "Z"


def print_rows(rows: list[Row], columns: Sequence[str], as_json: bool) -> None:
    """Plain columns that never wrap or cut, since versions are copied from here."""
    if as_json or not rows:
        for row in rows:
            print(orjson.dumps(row).decode())
        return
    shown = [column for column in columns if any(row[column] is not None for row in rows)]
    lines = [[column.upper().replace("_", " ") for column in shown]]
    for row in rows:
        lines.append(["-" if row[key] is None else one_line(str(row[key])) for key in shown])
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
