"""A backtest of bands as CSV, and in a few lines of words."""

import csv
import math
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from rulecast_stream.config.series import FEWEST_WINDOWS
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import to_iso
from rulecast_stream.rules.reasons import format_number
from rulecast_trainer.evaluation.band_backtest.run import FILE_SERIES, BandBacktest
from rulecast_trainer.forecast.model import FOREST_DAYS

COLUMNS = ("timestamp", "value", "expected", "lower", "upper", "alert")

_INCIDENTS_SHOWN = 10
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(replay: BandBacktest, file: TextIO) -> None:
    """A file's rows keep their order. A series with a key gets that as one more column."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*COLUMNS, "key"] if replay.settings.key else COLUMNS)
    for walk in replay.walks:
        table = np.column_stack([walk.history.values, walk.bands, walk.alerts])
        if replay.file:
            timestamps, table = replay.file.timestamps, table[replay.file.windows]
        else:
            timestamps = [to_iso(time_ms) for time_ms in walk.history.times_ms.tolist()]
        key = [] if walk.key is None else [_as_text_cell(walk.key)]
        writer.writerows(
            [timestamp, _cell(row[0], 17), *(_cell(each, 14) for each in row[1:]), *key]
            for timestamp, row in zip(timestamps, map(np.ndarray.tolist, table), strict=True)
        )


def summarize(replay: BandBacktest) -> Iterator[str]:
    walks, unnamed = replay.walks, f"{FILE_SERIES}: " if replay.file else ""
    opened = [each for walk in walks for each in walk.anomalies if each["status"] == "open"]
    for anomaly in sorted(opened, key=lambda each: each["time"])[:_INCIDENTS_SHOWN]:
        yield f"{anomaly['time']}  {anomaly['reason'].removeprefix(unnamed)}"
    if len(opened) > _INCIDENTS_SHOWN:
        yield f"… and {len(opened) - _INCIDENTS_SHOWN:,} more"
    windows, judged = sum(len(walk.history) for walk in walks), sum(walk.judged for walk in walks)
    yield (
        f"{pluralize(len(opened), 'incident')} at k = {replay.settings.k:g}; "
        f"{judged:,} of {windows:,} windows judged."
    )
    if not judged:
        yield f"No band was learned: that takes {FEWEST_WINDOWS} values within one history."
    if flat := sum(walk.flat_windows for walk in walks):
        yield (
            f"{flat:,} of them had a flat forecast, because the history was too short for a "
            f"forest, which needs {FOREST_DAYS} days."
        )
    yield from replay.remarks


def _cell(number: float, digits: int) -> str:
    return "" if math.isnan(number) else format_number(float(f"{number:.{digits}g}"))


def _as_text_cell(text: str) -> str:
    """A key comes from events, and a spreadsheet would run one that looks like a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
