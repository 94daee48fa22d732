"""The page's plots, as SVG. A bar's figures show when the pointer rests on it."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import DAY_MS, HOUR_MS, LATEST_MS, to_datetime
from rulecast_trainer.evaluation.backtest.distributions import Axis, FieldDistribution
from rulecast_trainer.evaluation.backtest.formatting import format_percent, format_time, truncate
from rulecast_trainer.evaluation.backtest.markup import tag
from rulecast_trainer.evaluation.backtest.timeline import STEPS, Bars

_WIDE, _NARROW, _NARROW_HEIGHT = 1040, 320, 160
_NAME_HEIGHT = 22
_TICK_STEPS = sorted({*STEPS, 120_000, 600_000, 1_800_000, 3 * HOUR_MS, 12 * HOUR_MS})
_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


def timeline_plot(bars: Bars) -> Element:
    """Alerts above, and all events below on a scale of their own."""
    left, width = 52, _WIDE - 52 - 30
    slot = width / len(bars.events)
    parts: list[Element] = []
    for counts, kind, floor, height, lines in (
        (bars.alerts, "alerts", 160, 148, 4),
        (bars.events, "others", 226, 44, 1),
    ):
        step = max(1, _round_step(max(int(counts.max()), 1) / lines))
        top = max(1, math.ceil(counts.max() / step)) * step
        for value in np.arange(0, top + step / 2, step):
            y = floor - value / top * height
            parts.append(tag("line.grid", x1=left, x2=left + width, y1=y, y2=y))
            parts.append(tag("text.end", _short(value), x=left - 8, y=y + 4))
        for index in np.flatnonzero(counts).tolist():
            size = max(counts[index] / top * height, 1)
            x = left + (index + 0.1) * slot
            parts.append(tag(f"rect.{kind}", x=x, y=floor - size, width=slot * 0.8, height=size))
    for index, (alerts, events) in enumerate(zip(bars.alerts, bars.events, strict=True)):
        start = format_time(bars.first_ms + index * bars.step_ms, bars.step_ms)
        words = f"{start}: {pluralize(alerts, 'alert')} in {pluralize(events, 'event')}"
        parts.append(_hover(words, left + index * slot, slot, 226))
    for time_ms, words in _time_ticks(bars):
        x = left + (time_ms - bars.first_ms) / bars.step_ms * slot
        parts += tag("line.grid", x1=x, x2=x, y1=226, y2=232), tag("text.middle", words, x=x, y=246)
    return _svg(f"Alerts and events per {bars.step_name}", _WIDE, 252, parts)


def spread_plot(spread: FieldDistribution) -> Element:
    parts = _histogram(spread, spread.axis) if spread.axis else _named_bars(spread)
    height = _NARROW_HEIGHT if spread.axis else 4 + _NAME_HEIGHT * len(spread.categories)
    return _svg(f"Alerts and other events by {spread.title}", _NARROW, height, list(parts))


def _histogram(spread: FieldDistribution, axis: Axis) -> Iterator[Element]:
    """Alerts rise from the middle line and other events hang from it, so neither hides."""
    left, width, middle, reach = 14, _NARROW - 28, 78, 58
    slot = width / len(spread.alerts)
    for shares, kind in ((spread.alerts, "alerts"), (spread.others, "others")):
        for index in np.flatnonzero(shares).tolist():
            size = max(shares[index] / shares.max() * reach, 1.5)
            y = middle - size - 0.5 if kind == "alerts" else middle + 0.5
            yield tag(f"rect.{kind}", x=left + index * slot + 0.5, y=y, width=slot - 1, height=size)
    yield tag("line.grid", x1=left, x2=left + width, y1=middle, y2=middle)
    labelled: list[float] = []
    for limit, place in zip(spread.limits, axis.positions(list(spread.limits)), strict=True):
        x = left + place * width
        yield tag("line.limit", x1=x, x2=x, y1=15, y2=middle + reach + 2)
        if all(abs(x - other) > 44 for other in labelled):
            labelled.append(x)
            yield tag("text.middle.strong", _short(limit), x=min(max(x, 22), _NARROW - 22), y=11)
    ticks, last_x = _number_ticks(axis), -math.inf
    for tick, place in zip(ticks, axis.positions(ticks), strict=True):
        if (x := left + place * width) - last_x > 12 + 7 * len(_short(tick)):
            last_x = x
            yield tag("line.grid", x1=x, x2=x, y1=middle + reach + 2, y2=middle + reach + 7)
            yield tag("text.middle", _short(tick), x=x, y=_NARROW_HEIGHT - 4)
    for index, both in enumerate(zip(spread.alerts, spread.others, strict=True)):
        low, high = (axis.number_at(edge / len(spread.alerts)) for edge in (index, index + 1))
        words = f"{low:.4g} to {high:.4g}: {_share_words(*both)}"
        yield _hover(words, left + index * slot, slot, middle + reach)


def _named_bars(spread: FieldDistribution) -> Iterator[Element]:
    left, width = 128, _NARROW - 128 - 44
    for index, name in enumerate(spread.categories):
        y, shares = 3 + index * _NAME_HEIGHT, (spread.alerts[index], spread.others[index])
        parts = [tag("title", f"{name}: {_share_words(*shares)}")]
        parts.append(tag("text.end.strong", truncate(name, 18), x=left - 8, y=y + 12))
        for share, kind, top in zip(shares, ("alerts", "others"), (y, y + 8.5), strict=True):
            if share:
                size = max(share * width, 1.5)
                parts.append(tag(f"rect.{kind}", x=left, y=top, width=size, height=7.5))
        if shares[0]:
            x = left + max(shares) * width + 6
            parts.append(tag("text.alerts", format_percent(shares[0]), x=x, y=y + 9))
        yield tag("g", *parts)


def _share_words(alerts: float, others: float) -> str:
    return f"{format_percent(alerts)} of alerts, {format_percent(others)} of other events"


def _time_ticks(bars: Bars) -> Iterator[tuple[int, str]]:
    span_ms = bars.step_ms * len(bars.events)
    fitting = (step for step in _TICK_STEPS if step >= max(bars.step_ms, span_ms / 10))
    step_ms = next(fitting, math.ceil(span_ms / 8 / DAY_MS) * DAY_MS)
    end_ms = min(bars.first_ms + span_ms, LATEST_MS)
    for time_ms in range(-(-bars.first_ms // step_ms) * step_ms, end_ms + 1, step_ms):
        clock = "%H:%M" if step_ms >= 60_000 else "%H:%M:%S"
        day = "%b %Y" if step_ms > 40 * DAY_MS else "%d %b"
        yield time_ms, to_datetime(time_ms).strftime(clock if time_ms % DAY_MS else day)


def _number_ticks(axis: Axis) -> list[float]:
    if axis.linear_within:
        largest = math.log10(max(-axis.low, axis.high))
        powers = 10.0 ** np.arange(math.ceil(math.log10(axis.linear_within)), largest + 1)
        ticks = np.concatenate([-powers[::-1], [0], powers])
    else:
        step = _round_step((axis.high - axis.low) / 5)
        ticks = (math.ceil(axis.low / step) + np.arange(7.0)) * step
    return [tick for tick in ticks.tolist() if axis.low <= tick <= axis.high]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(each * power for each in (1, 2, 5, 10, 20) if each * power >= least)


def _short(number: float) -> str:
    for size, suffix in _SUFFIXES:
        if size <= abs(number) < size * 1000 and len(f"{abs(number) / size:.6g}") <= 4:
            return f"{number / size:.6g}{suffix}"
    return f"{number + 0.0:.7g}"


def _hover(words: str, x: float, width: float, height: float) -> Element:
    return tag("rect.hover", tag("title", words), x=x, y=0, width=width, height=height)


def _svg(label: str, width: int, height: int, parts: list[Element]) -> Element:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)
