"""Each series' current bands and overrides, folded from the control topic's records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from rulecast_stream.config.series import K
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import shorten
from rulecast_stream.core.validation import describe_error
from rulecast_stream.detectors.bands.document import BandDocument, parse_bands
from rulecast_stream.kafka.control.topic import ControlEntry

BANDS, OVERRIDES = "bands", "series"  # Named `SERIES` or `SERIES/KEY`, and `SERIES`.


class SeriesOverrides(BaseModel):
    """What an operator has changed. The trainer never writes it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    k: K | None = None  # None: as in the settings.

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()


@dataclass
class SeriesRecords:
    """The last good records of one series."""

    bands: dict[str | None, BandDocument] = field(default_factory=dict)  # By key.
    retired: set[str | None] = field(default_factory=set)  # Keys whose bands were withdrawn.
    overrides: SeriesOverrides = field(default_factory=SeriesOverrides)

    def apply(self, entry: ControlEntry) -> None:
        """Raises `InvalidDocument`, and then changes nothing."""
        if entry.kind == OVERRIDES:
            self.overrides = parse_overrides(entry)
            return
        _, has_key, text = entry.name.partition("/")
        key = text if has_key else None
        if entry.value is None:
            self.bands.pop(key, None)
            self.retired.add(key)
            return
        bands = parse_bands(entry.value)
        if bands.name != entry.name:
            raise InvalidDocument(f"it holds the bands of {shorten(bands.name)}")
        self.bands[key] = bands
        self.retired.discard(key)


class PublishedSeries(dict[str, SeriesRecords]):
    """By series."""

    def __missing__(self, series: str) -> SeriesRecords:
        return self.setdefault(series, SeriesRecords())

    def apply(self, entries: Iterable[ControlEntry]) -> list[str]:
        """Apply each key's newest valid record. Returns a message for each newer, invalid one."""
        applied, refusals = set(), []
        for entry in reversed(list(entries)):
            if entry.kind in (BANDS, OVERRIDES) and (entry.kind, entry.name) not in applied:
                try:
                    self[series_of(entry.name)].apply(entry)
                    applied.add((entry.kind, entry.name))
                except InvalidDocument as error:
                    refusals.append(f"Refused {entry.kind}/{entry.name}: {error}")
        return refusals


def series_of(name: str) -> str:
    return name.partition("/")[0]


def parse_overrides(entry: ControlEntry) -> SeriesOverrides:
    """Raises `InvalidDocument`."""
    try:
        return SeriesOverrides.model_validate_json(b"{}" if entry.value is None else entry.value)
    except ValidationError as error:
        raise InvalidDocument(describe_error(error, SeriesOverrides)) from None
