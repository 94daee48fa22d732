"""Times are milliseconds since 1970 in UTC, as in Kafka."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

MILLISECOND = timedelta(milliseconds=1)
MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
# The last moment that has a four-digit year.
LATEST_MS = 253_402_300_799_999

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_ENDINGS = [f".{milliseconds:03}Z" for milliseconds in range(1000)]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    """A time with no zone is taken as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // MILLISECOND


def to_datetime(time_ms: int) -> datetime:
    return _EPOCH + time_ms * MILLISECOND


def to_iso(time_ms: int) -> str:
    return _iso_second(time_ms // 1000) + _ISO_ENDINGS[time_ms % 1000]


@lru_cache(maxsize=1024)
def _iso_second(seconds: int) -> str:
    return to_datetime(seconds * 1000).isoformat()[:-6]
