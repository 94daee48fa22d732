"""Scoring a small, faultless JSON Lines file in less time than the batch kernels take to load.

Whatever would need a message makes this give up, so that only `trainer.scoring` reports.
"""

import gzip
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.values import Event, as_length, as_number, as_text, lookup, parse_event
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.export.python import compile_matcher
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.explain import Anomaly, Explainer, row_origin
from rulecast_trainer.evaluation.lookalikes import Lookalikes

_MAX_BYTES = 24 * 2**20
_MAX_STEPS = 10_000_000  # About as long as loading takes. A step is testing one rule.
_STEPS_PER_FIELD = 30
_SUFFIXES = (".jsonl", ".ndjson", ".json")
_READERS = {"number": as_number, "length": as_length, "text": as_text}


def score_small_file(
    document: Document, data: str, explainer: Explainer, time_field: str | None
) -> list[Anomaly] | None:
    """The anomalies that `FileScoring` would give, or None."""
    path = Path(data)
    lines = _lines(path)
    steps = len(lines) * (len(document.rules) + _STEPS_PER_FIELD * len(document.fields))
    if not lines or steps > _MAX_STEPS or any(rule.expires for rule in document.rules):
        return None
    match, place = compile_matcher(document), os.path.realpath(path)
    check, anomalies = _Check(document, time_field), []
    for row, line in enumerate(lines):
        try:
            event = parse_event(line)
        except InvalidEvent:
            return None
        if not check.passes(event):
            return None
        if matched := match(event):
            time_ms = read_time(lookup(event, time_field)) if time_field else None
            origin = row_origin(str(path), row, place, time_ms)
            anomalies.append(explainer.explain(event, matched, origin))
    return anomalies if check.is_content() and (anomalies or not document.where) else None


def _lines(path: Path) -> Sequence[bytes]:
    is_plain = str(path).isprintable() and "=" not in path.absolute().parent.name
    if not (is_plain and path.name.removesuffix(".gz").endswith(_SUFFIXES) and path.is_file()):
        return ()
    is_compressed = path.suffix == ".gz"
    if path.stat().st_size > _MAX_BYTES / (5 if is_compressed else 1):
        return ()
    try:
        with gzip.open(path) if is_compressed else path.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        return ()
    return text.rstrip().split(b"\n") if len(text) <= _MAX_BYTES else ()


class _Check:
    """Is stricter than `SchemaCheck`, and far quicker to load."""

    def __init__(self, document: Document, time_field: str | None) -> None:
        self._absent = [*document.fields, *filter(None, [time_field])]
        self._unread = [(field, _READERS[reading]) for field, reading in document.readings]
        self._time_field = time_field
        self._compared = [field for field, reading in document.readings if reading == "number"]
        self._lookalikes = Lookalikes(document)
        self._values: dict[str, set[object]] = {field: set() for field in self._lookalikes.fields}

    def passes(self, event: Event) -> bool:
        if self._absent or self._unread:
            self._absent = [field for field in self._absent if lookup(event, field) is None]
            self._unread = [
                (field, read) for field, read in self._unread if read(lookup(event, field)) is None
            ]
        for field in self._compared:
            value = lookup(event, field) if "." in field else event.get(field)
            if type(value) is str and as_number(value) is None and any(map(str.isdigit, value)):
                return False
        for field, values in self._values.items():
            value = lookup(event, field) if "." in field else event.get(field)
            if not isinstance(value, dict | list):
                values.add(value)
        time = lookup(event, self._time_field) if self._time_field else None
        return time is None or read_time(time) is not None

    def is_content(self) -> bool:
        """Ask after the last event."""
        for field, values in self._values.items():
            self._lookalikes.look_at(field, filter(None, map(as_text, values)))
        return not (self._absent or self._unread or self._lookalikes.found)
