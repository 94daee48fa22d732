import tracemalloc

import pytest

from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.limits import (
    MAX_EVENT_BYTES,
    MAX_EVENT_DEPTH,
    MAX_EVENT_FIELDS,
    MAX_EVENT_VALUES,
)
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.core.errors import InvalidEvent


def event_of_size(size):
    return b'{"n":1,"a":"%s"}' % (b"x" * (size - 14))


def event_with_fields(count):
    return b'{"n":1,"a":{%s}}' % b",".join([b'"":0'] * (count - 2))


def event_with_values(count):
    return b'{"n":1,"a":[%s0]}' % (b"0," * (count - 3))


def event_of_depth(levels):
    return b'{"n":1,"a":%s%s}' % (b"[" * (levels - 1), b"]" * (levels - 1))


@pytest.mark.parametrize(
    ("make", "limit", "cause", "message"),
    [
        (event_of_size, MAX_EVENT_BYTES, "too_large", "64 MiB"),
        (event_with_fields, MAX_EVENT_FIELDS, "too_large", "100,000 fields"),
        (event_with_values, MAX_EVENT_VALUES, "too_large", "2,000,000 values"),
        (event_of_depth, MAX_EVENT_DEPTH, "invalid_json", "1,024 levels"),
    ],
)
def test_the_scanner_and_parse_event_enforce_the_same_limits(make, limit, cause, message):
    within, past = make(limit), make(limit + 1)
    assert parse_event(within)["n"] == 1
    with pytest.raises(InvalidEvent, match=message):
        parse_event(past)

    scan = Scanner(["n"]).scan([within, past, b'{"n":2}'])

    assert {row: error.cause for row, error in scan.rejected.items()} == {1: cause}
    assert scan.columns.present("n").tolist() == [True, False, True]
    assert scan.left_to_orjson == 1


def test_punctuation_in_strings_is_not_counted():
    text = rb"\\\",:[{" * MAX_EVENT_VALUES
    assert len(parse_event(b'{"a":"\\\\","b":"%s"}' % text)["b"]) == 6 * MAX_EVENT_VALUES


def test_a_refusal_takes_less_memory_than_the_event_itself():
    event = b'{"a":[%s{}]}' % (b"{}," * 7_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InvalidEvent, match="values"):
            parse_event(event)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(event)
