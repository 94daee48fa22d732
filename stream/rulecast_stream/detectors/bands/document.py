"""The band document: the forecast for one series, or for one key of it."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import shorten
from rulecast_stream.core.time import LATEST_MS
from rulecast_stream.core.validation import describe_error
from rulecast_stream.rules.document import Name

FORMAT = 1
MAX_POINTS = 10_000
MAX_SPAN = 1000
# At this k a bound stops at a span's `floor` or `ceiling`. It is part of the format.
REFERENCE_K = 5.0

_MAX_BYTES = 2**20
_MAX_SIZE = 1e150


def _check_size(number: float) -> float:
    """The limit keeps products and ratios of sizes finite."""
    if not 1 / _MAX_SIZE <= number <= _MAX_SIZE:
        raise ValueError(f"should be from {1 / _MAX_SIZE:g} to {_MAX_SIZE:g}, got {number:g}")
    return number


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Size = Annotated[Number, Field(gt=0), AfterValidator(_check_size)]
Amount = Annotated[Number, Field(ge=0)]
Milliseconds = Annotated[int, Field(strict=True, ge=0, le=LATEST_MS)]


class _BandModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Span(_BandModel):
    """The spread of the mean error of `windows` consecutive windows, in units of `deviation`."""

    windows: int = Field(strict=True, ge=1, le=MAX_SPAN)
    plain: Size  # The standard deviation of that mean.
    below: Size  # The same, stretched on each side where the errors have a heavy tail.
    above: Size
    floor: Number  # The stretch stops at these values, just outside the series' past range.
    ceiling: Number


class BandDocument(_BandModel):
    """Point `i` of each list covers the windows that start in step `i` from `start_ms`."""

    format: int = Field(FORMAT, strict=True)
    series: Name
    key: Annotated[str, Field(strict=True)] | None = None
    definition: Name  # `SeriesSettings.definition`.
    version: Name
    start_ms: Milliseconds
    step_ms: Annotated[Milliseconds, Field(ge=1)]
    retrain_at_ms: Milliseconds
    expected: tuple[Number, ...] = Field(min_length=1, max_length=MAX_POINTS)
    deviation: tuple[Size, ...]
    spans: tuple[Span, ...] = Field(min_length=1, max_length=16)
    traffic: tuple[Amount, ...] | None = None  # Events in a window. None: they are not known.
    lull: Size = 1.0  # A silence is an anomaly once k times this many events have failed to come.
    about: dict[str, Any] = Field(default_factory=dict)  # It never affects a verdict.

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        for name, points in (("deviation", self.deviation), ("traffic", self.traffic)):
            if points is not None and len(points) != len(self.expected):
                raise ValueError(
                    f"{name!r} has {len(points)} points and 'expected' has {len(self.expected)}"
                )
        if self.spans[0].windows != 1:
            raise ValueError("the first of 'spans' should be of 1 window")
        return self

    @property
    def name(self) -> str:
        return band_name(self.series, self.key)

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.step_ms * len(self.expected)

    def point_at(self, time_ms: int) -> int | None:
        is_covered = self.start_ms <= time_ms < self.end_ms
        return (time_ms - self.start_ms) // self.step_ms if is_covered else None

    def to_json(self) -> bytes:
        return orjson.dumps(self.model_dump(exclude_none=True))


def band_name(series: str, key: str | None) -> str:
    return series if key is None else f"{series}/{key}"


def band_digest(*parts: object) -> str:
    return hashlib.blake2b(orjson.dumps(parts), digest_size=16).hexdigest()


def parse_bands(source: bytes | str | Mapping[str, Any]) -> BandDocument:
    """Validate a band document, or raise `InvalidDocument`."""
    try:
        text = source if isinstance(source, bytes | str) else orjson.dumps(source)
        if len(text) > _MAX_BYTES:
            raise InvalidDocument(f"a band document has at most {_MAX_BYTES:,} bytes")
        parsed = orjson.loads(text)
        orjson.dumps(parsed)  # Refuses nesting that orjson can parse but not serialize.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise InvalidDocument(f"not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise InvalidDocument(f"a band document is a JSON object, got {shorten(parsed)}")
    if parsed.get("format", FORMAT) != FORMAT:
        raise InvalidDocument(
            f"unknown format {shorten(parsed['format'])}; this release reads format {FORMAT}"
        )
    try:
        return BandDocument.model_validate(parsed)
    except ValidationError as error:
        raise InvalidDocument(describe_error(error, BandDocument, parsed)) from None
