"""Decoding one JSON event with orjson."""

import orjson

from rulecast_stream.columns.limits import MAX_EVENT_DEPTH, SURELY_SMALL_BYTES, check_limits
from rulecast_stream.columns.values import Event
from rulecast_stream.core.errors import InvalidEvent

_JSON_TYPES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


def parse_event(raw: bytes | bytearray | memoryview | str) -> Event:
    """Decode one event, or raise `InvalidEvent`. orjson is the authority on validity."""
    if len(raw) > SURELY_SMALL_BYTES:
        check_limits(raw)
    try:
        event = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        detail = f"not valid JSON: {error}"
        if error.msg == "depth limit exceeded":
            detail = f"nested more than {MAX_EVENT_DEPTH:,} levels deep"
    else:
        if isinstance(event, dict):
            return event
        found = _JSON_TYPES.get(type(event), "a number")
        raise InvalidEvent("not_an_object", f"expected a JSON object, got {found}")
    # Raised outside `except`: a chained traceback would keep the caller's whole batch alive.
    raise InvalidEvent("invalid_json", detail)
