"""Telling ids, times, counters, codes and versions from measurements, by name and by value."""

import re
from http import HTTPStatus
from itertools import pairwise

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE, FieldSample

SMALL_SET = 20

# A field with one of the first may be a small set, such as tenants; the others come and go.
_ID_WORDS = {"id", "uid", "ip", "number", "no", "seq", "sequence", "key", "nonce"}
_PASSING_ID_WORDS = {"pid", "ppid", "tid", "uuid", "guid", "sha", "hash"}
_CODE_WORDS = {
    *("status", "code", "type", "kind", "class", "category", "state", "method", "protocol"),
    *("proto", "port", "zip", "zipcode", "postcode", "mcc", "bin", "asn", "errno", "region"),
    *("country", "shard", "partition", "statuscode"),
}
_VERSION_WORDS = {"version", "ver", "build", "release", "revision", "commit", "generation"}
_TIME_WORDS = {
    *("time", "timestamp", "ts", "t", "date", "datetime", "day", "at", "when", "epoch"),
    *("created", "updated"),
}
_ONLY_TIME_WORDS = {"timestamp", "ts", "datetime", "at"}  # "time" may well be a duration.

_JOINED_ID = re.compile(
    "(user|session|request|order|account|customer|client|device|event|item|product|trace|span"
    "|transaction|message|row)id"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WRITTEN_TIME = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3})[-/. ]\d{4}|\d\d?/\d\d?/\d\d|\d{8}T\d+)"
    r"([T :,_-]+\d\d?([:.,-]\d+)*)? ?([a-z]{1,4}|[+-][\d:]+)?"  # A date, perhaps with its time
    r"|(\w+,? +){0,4}\d\d?:\d\d(:\d\d([.,]\d+)?)?( [\w+-]+){0,2}",  # "Sat, 2 Jan 2027 12:00 GMT"
    re.IGNORECASE,
)
_WRITTEN_ID = re.compile(
    r"(\d{1,3}\.){3}\d{1,3}(:\d+)?"  # IPv4
    r"|[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}"  # IPv6
    r"|(?=.*\d)([a-z]+[-_:]?)?(\d+|[0-9a-f-]{8,64})"  # A hash, a UUID, "user-17"
    r"|[^@\s]+@[^@\s]+",
    re.IGNORECASE,
)
_CODE_CHARS = 6
_PROBED_TEXTS = 50
_PROBED_CHARS = 100
_EPOCH_SECONDS = 9.4e8, 2.6e9  # The years 2000 to 2052.
_STRETCHES = 10


def words_of(field: str) -> list[str]:
    """The words of a field's last key: `geo.metroCode` has "metro" and "code"."""
    return [word.lower() for word in _WORD.findall(field.rpartition(".")[2])] or [""]


def has_id_name(field: str) -> bool:
    last = words_of(field)[-1]
    return last in _ID_WORDS or last in _PASSING_ID_WORDS or bool(_JOINED_ID.fullmatch(last))


def has_passing_id_name(field: str) -> bool:
    return words_of(field)[-1] in _PASSING_ID_WORDS


def has_version_name(field: str) -> bool:
    last = words_of(field)[-1]
    return last in _VERSION_WORDS or last.endswith("version")


def has_time_name(field: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(field))


def is_numeric(seen: FieldSample) -> bool:
    """Numbers, with at most a little else or a placeholder or two, such as "-"."""
    numbers = len(seen.numbers)
    if numbers >= 0.9 * seen.count:
        return numbers > 0
    if len(seen.distinct_numbers) < 5:
        return False
    others = seen.present & np.isnan(seen.columns.as_numbers(seen.field))
    return len(np.unique(seen.codes[others])) <= 3


def is_code(seen: FieldSample) -> bool:
    """Whole numbers that name things, so that their order means nothing."""
    named = words_of(seen.field)[-1] in _CODE_WORDS
    if named or has_id_name(seen.field) or has_version_name(seen.field):
        return bool(seen.counts.sum() >= 0.99 * seen.count)
    distinct = seen.distinct_numbers
    if not (1 < len(distinct) <= 64 and HTTPStatus.OK in distinct and distinct[-1] < 600):
        return False
    return bool(np.isin(distinct, list(HTTPStatus)).mean() >= 0.75)


def is_time(seen: FieldSample) -> bool:
    if not is_numeric(seen):
        return _most_texts(seen, _WRITTEN_TIME)
    if words_of(seen.field)[-1] in _ONLY_TIME_WORDS:
        return True
    low, high = np.quantile(seen.numbers, [0.05, 0.95], method="nearest")
    if has_time_name(seen.field) and 19_700_101 <= low <= high <= 20_991_231:
        return all(1 <= end // 100 % 100 <= 12 and 1 <= end % 100 <= 31 for end in (low, high))
    earliest, latest = _EPOCH_SECONDS
    is_epoch = any(earliest * unit < low and high < latest * unit for unit in (1, 1e3, 1e6, 1e9))
    if not is_epoch or has_time_name(seen.field):
        return is_epoch
    # With no name to go by, a count of bytes may be as large; rising, it is left out as a counter.
    return bool(0 < high - low < 0.02 * high) and not only_rises(seen.numbers)


def is_numeric_id(seen: FieldSample) -> bool:
    """Whole numbers that are named as ids, or that avoid each other more than chance would."""
    distinct = seen.distinct_numbers
    if (distinct != np.floor(distinct)).any():
        return False
    expected_repeats = len(distinct) ** 2 / 4 / (distinct[-1] / 2 - distinct[0] / 2 + 1)
    return has_id_name(seen.field) or (len(distinct) == len(seen.numbers) and expected_repeats > 15)


def is_written_id(seen: FieldSample) -> bool:
    """Addresses, hashes and the like. Short codes of one length, such as "DE", are not."""
    if is_numeric(seen):
        return False
    lengths = seen.lengths
    return bool(len(lengths) and _CODE_CHARS < lengths.min() == lengths.max()) or _most_texts(
        seen, _WRITTEN_ID
    )


def only_rises(values: Floats) -> bool:
    """A counter, even one that restarts or is interleaved with others."""
    rises, falls = np.sum(values[1:] > values[:-1]), np.sum(values[1:] < values[:-1])
    if rises >= 2 and falls <= 0.02 * rises:
        return True
    if len(values) < 10 * _STRETCHES:
        return False
    highest = np.maximum.accumulate([part.max() for part in np.array_split(values, _STRETCHES)])
    # Chance alone sets so many records less than once in 50,000 fields.
    return int(sum(later > earlier for earlier, later in pairwise(highest))) >= _STRETCHES - 2


def is_replaced(codes: Indexes) -> bool:
    """A value that was common at first is gone by the end, and a new one is common."""
    first, last = _ends(codes)
    return bool(((first > 0.2) & (last < 0.01 * first)).any()) and has_newcomer(codes)


def has_newcomer(codes: Indexes) -> bool:
    first, last = _ends(codes)
    return bool(((last > 0.05) & (first == 0)).any())


def set_changed(codes: Indexes) -> bool:
    """Some value came later, or stopped sooner, than chance explains."""
    codes = codes[codes >= 0]
    counts = np.bincount(codes)
    for code in np.flatnonzero(counts >= MIN_ROWS_TO_QUOTE):
        places = np.flatnonzero(codes == code)
        gap = max(places[0], len(codes) - 1 - places[-1]) / len(codes)
        if gap > 0.02 and gap * counts[code] > 10:  # By chance, about e^-10.
            return True
    return False


def _ends(codes: Indexes) -> tuple[Floats, Floats]:
    """Each value's share of the first and of the last stretch of rows."""
    codes = codes[codes >= 0]
    rows = len(codes) // (2 * _STRETCHES)
    if rows < 50:
        return np.empty(0), np.empty(0)
    size = int(codes.max()) + 1
    first, last = (np.bincount(part, minlength=size) for part in (codes[:rows], codes[-rows:]))
    return first / rows, last / rows


def _most_texts(seen: FieldSample, pattern: re.Pattern[str]) -> bool:
    distinct = len(seen.counts)
    probed = np.unique(np.linspace(0, distinct - 1, min(distinct, _PROBED_TEXTS)).astype(np.int64))
    texts = [text[:_PROBED_CHARS] for text in seen.texts(probed) if len(text) > 1]
    found = sum(bool(pattern.fullmatch(text)) for text in texts)
    return found > 0.8 * len(texts)
