"""The outcome of one check."""

from typing import NamedTuple

OK, WARN, FAIL = "ok", "warn", "FAIL"


class CheckResult(NamedTuple):
    level: str
    what: str
    fix: str = ""
