"""Logs on standard error: readable on a terminal, and one JSON object a line elsewhere."""

import logging
import re
import sys
import textwrap
import threading
from typing import Any, NamedTuple

import orjson

from rulecast_stream.core.text import escape_invisible, escape_json, one_line
from rulecast_stream.core.time import to_iso
from rulecast_stream.runtime import health

_LIBRARY = "librdkafka"
_REPEAT_SECONDS = 300  # A line that keeps coming is shown this often.
_QUIET_SECONDS = 60  # A line that has not come for this long is news again.
_MAX_REPEATS = 1000
# Our lines differ in counts and durations. Digits in a name, such as shop-2[0], tell them apart.
_QUANTITY = re.compile(r"(?<![\w\-\[/])\d+")
_DIGITS = re.compile(r"\d+")


class _Repeat(NamedTuple):
    shown_at: float
    seen_at: float
    hidden: int = 0


class _RepeatFilter(logging.Filter):
    """Shows a warning once, and then rarely, with the number of times that it was left out."""

    def __init__(self) -> None:
        super().__init__()
        self._repeats: dict[str, _Repeat] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        is_library = record.name == _LIBRARY
        lowest = logging.INFO if is_library else logging.WARNING
        if record.levelno < lowest or record.name == health.log.name:
            return True
        message, now = record.getMessage(), record.created
        key = (_DIGITS if is_library else _QUANTITY).sub("", message)
        with self._lock:
            last = self._repeats.pop(key, None)
            is_recent = last is not None and now - last.seen_at < _QUIET_SECONDS
            if last and is_recent and now - last.shown_at < _REPEAT_SECONDS:
                self._repeats[key] = _Repeat(last.shown_at, now, last.hidden + 1)
                return False
            self._repeats[key] = _Repeat(now, now)
            if len(self._repeats) > _MAX_REPEATS:
                del self._repeats[next(iter(self._repeats))]
        if last and last.hidden:
            record.msg = f"{message} ({last.hidden:,} more like it since it was last shown)"
            record.args = ()
        return True


class _TerminalFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname} "
        child = "" if record.processName == "MainProcess" else f"{record.processName:9}"
        return f"{self.formatTime(record, '%H:%M:%S')} {child}{level}{one_line(record.message)}"

    def formatException(self, ei: Any) -> str:
        """Indented, so that a line feed in an error's text cannot pass for a log line."""
        return textwrap.indent(escape_invisible(super().formatException(ei)), "    ")


class _JsonFormatter(logging.Formatter):
    def __init__(self, context: dict[str, object]) -> None:
        super().__init__()
        self._context = context

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": to_iso(int(record.created * 1000)),
            "level": record.levelname.lower(),
            **self._context,
            "message": one_line(record.getMessage()),
        }
        if record.exc_info:
            line["traceback"] = escape_invisible(self.formatException(record.exc_info))
        return escape_json(orjson.dumps(line)).decode()


def start_logging(**context: object) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_TerminalFormatter() if sys.stderr.isatty() else _JsonFormatter(context))
    handler.addFilter(_RepeatFilter())
    # Other libraries' INFO lines, such as each HTTP request, can hold credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("rulecast", "rulecast_stream", "rulecast_trainer"):
        logging.getLogger(name).setLevel(logging.INFO)
    # librdkafka's own `log_level` filters these.
    logging.getLogger(_LIBRARY).setLevel(logging.DEBUG)
