"""Logs on standard error: readable on a terminal, and one JSON object a line elsewhere."""

import logging
import sys

import orjson

from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import to_iso


class _TerminalFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname} "
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{one_line(record.message)}"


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
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def start_logging(**context: object) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_TerminalFormatter() if sys.stderr.isatty() else _JsonFormatter(context))
    # Other libraries' INFO lines, such as each HTTP request, can hold credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("rulecast", "rulecast_stream", "rulecast_trainer"):
        logging.getLogger(name).setLevel(logging.INFO)
    # librdkafka's own `log_level` filters these.
    logging.getLogger("librdkafka").setLevel(logging.DEBUG)
