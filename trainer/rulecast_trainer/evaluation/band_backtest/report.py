"""A band backtest as CSV, and as a short summary."""

import csv
import math
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from rulecast_stream.config.series import MIN_WINDOWS
from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import to_iso
from rulecast_stream.rules.formatting import format_number
from rulecast_trainer.evaluation.band_backtest.run import FILE_SERIES, BandBacktest
from rulecast_trainer.forecast.model import FOREST_DAYS

COLUMNS = ("timestamp", "value", "expected", "lower", "upper", "alert")

_INCIDENTS_SHOWN = 10
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(backtest: BandBacktest, file: TextIO) -> None:
    """A file's rows keep their order. A series with a key gets that as one more column."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*COLUMNS, "key"] if backtest.settings.key else COLUMNS)
    for result in backtest.results:
        table = np.column_stack([result.history.values, result.bands, result.alerts])
        if backtest.file:
            timestamps, table = backtest.file.timestamps, table[backtest.file.windows]
        else:
            timestamps = [to_iso(time_ms) for time_ms in result.history.times_ms.tolist()]
        key = [] if result.key is None else [_text_cell(result.key)]
        writer.writerows(
            [timestamp, _cell(row[0], 17), *(_cell(each, 14) for each in row[1:]), *key]
            for timestamp, row in zip(timestamps, map(np.ndarray.tolist, table), strict=True)
        )


def summarize(backtest: BandBacktest) -> Iterator[str]:
    results, prefix = backtest.results, f"{FILE_SERIES}: " if backtest.file else ""
    opened = [each for result in results for each in result.anomalies if each["status"] == "open"]
    for anomaly in sorted(opened, key=lambda each: each["time"])[:_INCIDENTS_SHOWN]:
        yield f"{anomaly['time']}  {anomaly['reason'].removeprefix(prefix)}"
    if len(opened) > _INCIDENTS_SHOWN:
        yield f"… and {len(opened) - _INCIDENTS_SHOWN:,} more"
    windows = sum(len(result.history) for result in results)
    judged = sum(result.judged for result in results)
    yield (
        f"{pluralize(len(opened), 'incident')} at k = {backtest.settings.k:g}; "
        f"{judged:,} of {windows:,} windows judged."
    )
    if not judged:
        yield f"No band was learned: that takes {MIN_WINDOWS} values within one history."
    if flat := sum(result.flat_windows for result in results):
        yield (
            f"{flat:,} of them had a flat forecast, because the history was too short for a "
            f"forest, which needs {FOREST_DAYS} days."
        )
    yield from backtest.remarks


def _cell(number: float, digits: int) -> str:
    return "" if math.isnan(number) else format_number(float(f"{number:.{digits}g}"))


def _text_cell(text: str) -> str:
    """A key comes from events, and a spreadsheet would run one that looks like a formula."""
    return one_line(f"'{text}" if text.startswith(_FORMULA_STARTS) else text)
