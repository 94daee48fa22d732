"""Formatting numbers and times, for the text summary and the HTML page."""

from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import DAY_MS, to_datetime


def truncate(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = one_line(text[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def format_rounded(number: float | None) -> str:
    """Three significant digits, or the nearest whole number from 100 up."""
    if number is None:
        return "n/a"
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def format_percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    if share >= 0.1:
        return f"{share:.1%}"
    rounded = float(f"{share * 100:.3g}")
    return f"{rounded:.10f}".rstrip("0").rstrip(".") + "%"


def format_time(time_ms: int, step_ms: int = 0) -> str:
    """A UTC time, to the day, minute or second as the size of `step_ms` requires."""
    clock = "" if step_ms >= DAY_MS else " %H:%M" if step_ms >= 60_000 else " %H:%M:%S"
    return to_datetime(time_ms).strftime("%Y-%m-%d" + clock)
