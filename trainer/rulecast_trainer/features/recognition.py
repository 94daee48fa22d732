"""Heuristics that tell ids, times, counters and codes from measurements."""

import re
from http import HTTPStatus
from itertools import pairwise

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.support import FEW_EVENTS, MIN_SUPPORT

MAX_SMALL_SET = 20

# The first kind of id may be a stable small set, such as tenants. The second never is.
_ID_WORDS = {"id", "uid", "ip", "number", "no", "seq", "sequence", "key", "nonce"}
_TRANSIENT_ID_WORDS = {"pid", "ppid", "tid", "uuid", "guid", "sha", "hash"}
CODE_WORDS = {
    *("status", "code", "type", "kind", "class", "category", "state", "method", "protocol"),
    *("proto", "port", "zip", "zipcode", "postcode", "mcc", "bin", "asn", "errno", "region"),
    *("country", "shard", "partition", "statuscode"),
}
_PROTOCOL_VERSION_WORDS = {"version", "httpversion"}  # Other versions are left out earlier.
_TIME_WORDS = {
    *("time", "timestamp", "ts", "t", "date", "datetime", "day", "at", "when", "epoch"),
    *("created", "updated"),
}
_SIZE_OR_LATENCY_WORDS = {
    *("bytes", "size", "length", "len", "kb", "mb", "latency", "duration", "dur", "elapsed"),
    *("time", "took", "taken", "delay", "wait", "rt", "rtt", "ttfb", "ms", "millis"),
    *("milliseconds", "us", "micros", "ns", "nanos", "sec", "secs", "seconds", "responsetime"),
}
# A small time since the last login is news, and so is little space left.
_LOW_MATTERS_WORDS = {
    "since",
    "age",
    "between",
    "to",
    "until",
    "free",
    "left",
    "remaining",
    "available",
}
_CERTAIN_TIME_WORDS = {"timestamp", "ts", "datetime", "at"}  # "time" may well be a duration.

_JOINED_ID = re.compile(
    "(user|session|request|order|account|customer|client|device|event|item|product|trace|span"
    "|transaction|message|row)id"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TIME_TEXT = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3})[-/. ]\d{4}|\d\d?/\d\d?/\d\d|\d{8}T\d+)"
    r"([T :,_-]+\d\d?([:.,-]\d+)*)? ?([a-z]{1,4}|[+-][\d:]+)?"  # A date, perhaps with its time
    r"|(\w+,? +){0,4}\d\d?:\d\d(:\d\d([.,]\d+)?)?( [\w+-]+){0,2}",  # "Sat, 2 Jan 2027 12:00 GMT"
    re.IGNORECASE,
)
_ID_TEXT = re.compile(
    r"(\d{1,3}\.){3}\d{1,3}(:\d+)?"  # IPv4
    r"|[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}"  # IPv6
    r"|(?=.*\d)([a-z]+[-_:]?)?(\d+|[0-9a-f-]{8,64})"  # A hash, a UUID, "user-17"
    r"|[^@\s]+@[^@\s]+",
    re.IGNORECASE,
)
_LINK_TEXT = re.compile(r"([A-Z]+ )?(https?:/)?/.*")
_CODE_CHARS = 6
_PROBE_TEXTS = 50
_PROBE_CHARS = 100
_EPOCH_SECONDS = 9.4e8, 2.6e9  # The years 2000 to 2052.
_SEGMENTS = 10


def name_words(field: str) -> list[str]:
    """The words of a field's last key: `geo.metroCode` has "metro" and "code"."""
    return [word.lower() for word in _WORD.findall(field.rpartition(".")[2])] or [""]


def has_id_name(field: str) -> bool:
    last = name_words(field)[-1]
    return last in _ID_WORDS or last in _TRANSIENT_ID_WORDS or bool(_JOINED_ID.fullmatch(last))


def has_transient_id_name(field: str) -> bool:
    return name_words(field)[-1] in _TRANSIENT_ID_WORDS


def has_time_name(field: str) -> bool:
    return not _TIME_WORDS.isdisjoint(name_words(field))


def is_size_or_latency(sample: FieldSample) -> bool:
    words = {word for key in sample.field.split(".")[-2:] for word in name_words(key)}
    is_named = bool(words & _SIZE_OR_LATENCY_WORDS) and not words & _LOW_MATTERS_WORDS
    return is_named and _is_positive(sample.numbers)


def has_long_upper_tail(values: Floats) -> bool:
    """As sizes and latencies have, whatever their name."""
    if not _is_positive(values):
        return False
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
    return bool(high - median > 1.5 * (median - low))


def is_numeric(sample: FieldSample) -> bool:
    """At least 90% numbers, or numbers mixed with up to three placeholders such as "-"."""
    numbers = len(sample.numbers)
    if numbers >= 0.9 * sample.count:
        return numbers > 0
    if len(sample.distinct_numbers) < 5:
        return False
    others = sample.present & np.isnan(sample.columns.as_numbers(sample.field))
    return len(np.unique(sample.codes[others])) <= 3


def is_code(sample: FieldSample) -> bool:
    """Whether integers are nominal, such as ports or HTTP statuses, and not quantities."""
    last = name_words(sample.field)[-1]
    if last in CODE_WORDS or last in _PROTOCOL_VERSION_WORDS or has_id_name(sample.field):
        return bool(sample.counts.sum() >= 0.99 * sample.count)
    distinct = sample.distinct_numbers
    if HTTPStatus.OK not in distinct:
        return False
    if np.isin(sample.numbers, list(HTTPStatus), invert=True).sum() <= FEW_EVENTS:
        distinct = np.intersect1d(distinct, list(HTTPStatus))
    if not (0 < len(distinct) <= 64 and distinct[-1] < 600):
        return False
    return bool(np.isin(distinct, list(HTTPStatus)).mean() >= 0.75)


def is_time(sample: FieldSample) -> bool:
    if not is_numeric(sample):
        return _most_texts_match(sample, _TIME_TEXT)
    if name_words(sample.field)[-1] in _CERTAIN_TIME_WORDS:
        return True
    low, high = np.quantile(sample.numbers, [0.05, 0.95], method="nearest")
    if has_time_name(sample.field) and 19_700_101 <= low <= high <= 20_991_231:
        return all(1 <= end // 100 % 100 <= 12 and 1 <= end % 100 <= 31 for end in (low, high))
    earliest, latest = _EPOCH_SECONDS
    is_epoch = any(earliest * unit < low and high < latest * unit for unit in (1, 1e3, 1e6, 1e9))
    if not is_epoch or has_time_name(sample.field):
        return is_epoch
    # Without a time name this may be a byte count, so require a narrow range and no counter.
    return bool(0 < high - low < 0.02 * high) and not is_counter(sample.numbers)


def is_numeric_id(sample: FieldSample) -> bool:
    """Integers with an id's name, or all distinct where random draws would have collided."""
    distinct = sample.distinct_numbers
    if (distinct != np.floor(distinct)).any():
        return False
    expected_repeats = len(distinct) ** 2 / 4 / (distinct[-1] / 2 - distinct[0] / 2 + 1)
    is_unique = len(distinct) == len(sample.numbers)
    return has_id_name(sample.field) or (is_unique and expected_repeats > 15)


def is_text_id(sample: FieldSample) -> bool:
    """Addresses, hashes and the like. Short codes of one length, such as "DE", are not."""
    if is_numeric(sample):
        return False
    lengths = sample.lengths
    is_fixed_width = bool(len(lengths) and _CODE_CHARS < lengths.min() == lengths.max())
    return is_fixed_width or _most_texts_match(sample, _ID_TEXT)


def is_link(sample: FieldSample) -> bool:
    return _most_texts_match(sample, _LINK_TEXT)


def is_counter(values: Floats) -> bool:
    """Whether the values keep rising, even with restarts or several counters interleaved."""
    rises, falls = np.sum(values[1:] > values[:-1]), np.sum(values[1:] < values[:-1])
    if len(values) > 4 * FEW_EVENTS:
        values = values[values <= np.partition(values, -FEW_EVENTS - 1)[-FEW_EVENTS - 1]]
    if rises >= 2 and falls <= 0.02 * rises:
        return bool(values[-1] > values[0] or falls)
    if len(values) < 10 * _SEGMENTS:
        return False
    highest = np.maximum.accumulate([part.max() for part in np.array_split(values, _SEGMENTS)])
    # Random values reach a new maximum in so many segments less than once in 50,000 fields.
    return int(sum(later > earlier for earlier, later in pairwise(highest))) >= _SEGMENTS - 2


def is_replaced(codes: Indexes) -> bool:
    """A value that was common at first is gone by the end, and a new one is common."""
    first, last = _end_shares(codes)
    has_gone, has_come = (first > 0.2) & (last < 0.01 * first), (last > 0.05) & (first == 0)
    return bool(has_gone.any() and has_come.any())


def is_replaced_number(sample: FieldSample) -> bool:
    distinct = sample.distinct_numbers
    return len(distinct) <= MAX_SMALL_SET and is_replaced(np.searchsorted(distinct, sample.numbers))


def has_turnover(codes: Indexes) -> bool:
    """Whether several common values come later, or go earlier, than chance explains."""
    codes = codes[codes >= 0]
    counts, changed = np.bincount(codes), 0
    for code in np.flatnonzero(counts >= max(MIN_SUPPORT, 0.01 * len(codes))):
        rows = np.flatnonzero(codes == code)
        gap = max(rows[0], len(codes) - 1 - rows[-1]) / len(codes)
        changed += gap > 0.02 and gap * counts[code] > 10  # By chance, about e^-10.
    return bool(changed > 1)


def _is_positive(values: Floats) -> bool:
    """Less a few placeholders such as -1."""
    return bool(np.count_nonzero(values < 0) < 0.05 * len(values))


def _end_shares(codes: Indexes) -> tuple[Floats, Floats]:
    """Each code's share of the first 5% of the rows, and of the last 5%."""
    codes = codes[codes >= 0]
    rows = len(codes) // (2 * _SEGMENTS)
    if rows < 50:
        return np.empty(0), np.empty(0)
    size = int(codes.max()) + 1
    first, last = (np.bincount(part, minlength=size) for part in (codes[:rows], codes[-rows:]))
    return first / rows, last / rows


def _most_texts_match(sample: FieldSample, pattern: re.Pattern[str]) -> bool:
    distinct = sample.ordinary_values
    probed = np.unique(np.linspace(0, distinct - 1, min(distinct, _PROBE_TEXTS)).astype(np.int64))
    texts = [text[:_PROBE_CHARS] for text in sample.texts(probed) if len(text) > 1]
    found = sum(bool(pattern.fullmatch(text)) for text in texts)
    return found > 0.8 * len(texts)
