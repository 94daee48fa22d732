"""What the `list` commands share: rows, printed as columns or as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import to_iso
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_trainer.release.status import TrainingStatus

Row = dict[str, Any]


def latest_runs(entries: Iterable[ControlEntry], kind: str) -> dict[str, Row | None]:
    """How each model's or series' training last ended, and when."""
    runs = ((entry, TrainingStatus.from_entry(entry)) for entry in entries if entry.kind == kind)
    return {
        entry.name: status and status._asdict() | {"at": iso_seconds(entry.written_ms)}
        for entry, status in runs
    }


def iso_seconds(time_ms: int) -> str:
    return to_iso(time_ms)[:-5] + "Z"


def print_rows(rows: list[Row], columns: Sequence[str], as_json: bool) -> None:
    """Plain columns that never wrap or truncate, since users copy versions from them."""
    if as_json or not rows:
        for row in rows:
            print(orjson.dumps(row).decode())
        return
    shown = [column for column in columns if any(row[column] is not None for row in rows)]
    lines = [[column.upper().replace("_", " ") for column in shown]]
    for row in rows:
        lines.append(["-" if row[key] is None else str(row[key]) for key in shown])
    print("\n".join(aligned(lines)))


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """A line for each row, with its cells escaped and in columns."""
    lines = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
