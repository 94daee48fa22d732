"""Reading one value as a time, in any of the formats that events use."""

import re
from datetime import datetime
from functools import lru_cache

from rulecast_stream.columns.values import as_number
from rulecast_stream.core.time import LATEST_MS, to_ms

# Seconds to nanoseconds: the upper bound of a count in that unit, and its ticks per second.
EPOCH_UNITS = ((1e11, 1), (1e14, 1e3), (1e17, 1e6), (1e20, 1e9))
# Anything less is a spreadsheet's day number, a count from some other start, or a placeholder.
SMALLEST_EPOCH = 1e8
# 20270131, 202701311200 and 20270131120000 are dates: as counts they lie in 1970, 1976 and 2612.
DIGIT_DATES = ((1970e4, 2100e4), (1970e8, 2100e8), (1970e10, 2100e10))
MAX_TIME_CHARS = 80
_HAS_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|^\d\d?(?:/\d\d?/|-[a-zA-Z]{3}-)\d\d\b|\d:\d\d")
_NUMERIC_DATE = re.compile(r"(?<![\d:/.-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
# What dateutil refuses or misreads: an access log's brackets and colon, a zone's name after its
# offset, and "GMT+2", whose sign it would invert.
_NOISE = re.compile(
    r"^\[|\]$|(?<=/\d{4}):|(?<=[+-]\d{4}) (?:\(.*\)|[A-Z]{3,5})$|(?:GMT|UTC)(?=[+-])"
)


def read_time(value: object, *, day_first: bool | None = None) -> int | None:
    """Read a written date, or a count since 1970 in s, ms, µs or ns.

    The magnitude decides the unit, which is unambiguous for the years 1973 to 5138. An ambiguous
    date such as 03/04/2027 gives None unless `day_first` is set.
    """
    if (number := as_number(value)) is not None:
        return _read_number(number)
    if not isinstance(value, str) or len(value) > MAX_TIME_CHARS:
        return None
    try:
        return _in_range(datetime.fromisoformat(value))
    except ValueError:
        return _parse_date_text(value.strip(), day_first)


def _read_number(number: float) -> int | None:
    if any(low <= number < high for low, high in DIGIT_DATES):
        digits = str(int(number))
        return read_time(f"{digits[:8]}T{digits[8:] or '00'}")
    for unit_limit, per_second in EPOCH_UNITS:
        if SMALLEST_EPOCH <= number < unit_limit:
            return round(number / per_second * 1000)
    return None


@lru_cache(maxsize=4096)
def _parse_date_text(text: str, day_first: bool | None) -> int | None:
    if not _HAS_YEAR.search(text):
        return None
    if date := _NUMERIC_DATE.search(text):
        first, separator, second, year = int(date[1]), date[2], int(date[3]), date[4]
        if separator == "-" and len(year) == 2:
            return None  # The year could be at either end.
        if separator == "." or max(first, second) > 12 or first == second:
            day_first = second <= 12
        if day_first is None:
            return None
    from dateutil import parser  # Slow to load, and few streams need it.

    try:
        # With this default, a text that names no year is out of range.
        moment = parser.parse(
            _NOISE.sub(" ", text),
            default=datetime.min,  # noqa: DTZ901
            dayfirst=bool(date and day_first),
            tzinfos=_offset_seconds,
        )
        return _in_range(moment)
    except (ValueError, ArithmeticError):
        return None


def _offset_seconds(zone: str | None, offset: int | None) -> int:
    if zone and offset is None:
        raise ValueError(f"{zone} names several zones")
    return offset or 0


def _in_range(moment: datetime) -> int | None:
    time_ms = to_ms(moment)
    return time_ms if 0 <= time_ms <= LATEST_MS else None
