"""Limits on an event's size, checked before decoding, which can take forty times the memory."""

from collections.abc import Iterator

from rulecast_stream.core.errors import InvalidEvent

MAX_EVENT_BYTES = 64 * 2**20
MAX_EVENT_FIELDS = 100_000  # Keys, at any depth.
MAX_EVENT_VALUES = 2_000_000  # Fields and array items. An empty object or array counts twice.
MAX_EVENT_DEPTH = 1024  # This one is orjson's.

TOO_LARGE = "too_large"
# No valid event of this size exceeds a limit: a field takes five bytes or more.
SURELY_SMALL_BYTES = 5 * MAX_EVENT_FIELDS

_CHUNK_BYTES = 1 << 18


def check_limits(raw: bytes | bytearray | memoryview | str) -> None:
    """Raise `InvalidEvent` for an event that exceeds a limit, without decoding it."""
    text = raw.encode(errors="surrogatepass") if isinstance(raw, str) else raw
    if len(text) > MAX_EVENT_BYTES:
        detail = f"{len(text):,} bytes, where an event may take {MAX_EVENT_BYTES >> 20} MiB"
        raise InvalidEvent(TOO_LARGE, detail)
    fields = values = 0
    for part in _outside_strings(bytes(text)):
        fields += part.count(b":")
        values += len(part) - len(part.translate(None, b",[{"))
        if fields > MAX_EVENT_FIELDS:
            raise InvalidEvent(TOO_LARGE, f"more than {MAX_EVENT_FIELDS:,} fields in one event")
        if values > MAX_EVENT_VALUES:
            raise InvalidEvent(TOO_LARGE, f"more than {MAX_EVENT_VALUES:,} values in one event")


def _outside_strings(text: bytes) -> Iterator[bytes]:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    is_inside = 0
    for start in range(0, len(text), _CHUNK_BYTES):
        pieces = text[start : start + _CHUNK_BYTES].split(b'"')
        yield b"".join(pieces[is_inside::2])
        is_inside = (is_inside + len(pieces) - 1) % 2
