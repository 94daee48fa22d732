"""Running a band backtest: on a file of time-series values, or on a configured series' events."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.config.settings import S3Settings, Settings
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.core.text import shorten, suggestion
from rulecast_stream.core.time import LATEST_MS, now_ms
from rulecast_stream.datasets.engines.engine import open_engine
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.source import open_data
from rulecast_stream.detectors.bands.document import band_name
from rulecast_trainer.evaluation.band_backtest.series_file import SeriesFile, read_series
from rulecast_trainer.evaluation.band_backtest.walk_forward import WalkForwardResult, walk_forward
from rulecast_trainer.forecast.history import History
from rulecast_trainer.forecast.history_jobs import read_histories

ShowProgress = Callable[[str], None]

FILE_SERIES = "series"


@dataclass(frozen=True)
class BandBacktest:
    title: str
    settings: SeriesSettings
    results: list[WalkForwardResult]
    file: SeriesFile | None = None
    remarks: list[str] = field(default_factory=list)


def backtest_file(
    path: str,
    time_field: str | None,
    value_field: str | None,
    overrides: Mapping[str, Any],
    show: ShowProgress,
    s3: S3Settings | None = None,
) -> BandBacktest:
    source = open_data(path, s3=s3)
    file = read_series(source, time_field, value_field)
    defaults = {"measure": "mean", "field": file.value_field, "interval": file.interval}
    settings = SeriesSettings.checked({**defaults, **overrides})
    walk = _backtest_key(FILE_SERIES, None, settings, file.history, show)
    return BandBacktest(Path(path).name, settings, [walk], file, source.skipped.remarks)


def backtest_events(
    settings: Settings,
    name: str,
    data: str | None,
    keys: list[str] | None,
    period: tuple[str | None, str | None],
    overrides: Mapping[str, Any],
    show: ShowProgress,
) -> BandBacktest:
    """Without `data`, it reads the archive up to now."""
    if name not in settings.series:
        hint = suggestion(name, settings.series)
        raise InvalidSettings(f"the settings have no table [series.{name}]{hint}")
    series = SeriesSettings.checked({**dict(settings.series[name]), **overrides})
    if keys and not series.key:
        raise InvalidSettings(f"series {name} has no key")
    since_ms, until_ms = (_parse_time(text) for text in period)
    until_ms = until_ms or (None if data else now_ms())
    with open_engine(settings) as engine:
        source = open_data(
            data or settings.archive_folder,
            time_field=settings.time_field,
            since_ms=since_ms,
            until_ms=until_ms,
            s3=settings.s3,
            engine=engine,
        )
        histories = read_histories(
            source,
            series,
            Period(since_ms or 0, until_ms or LATEST_MS),
            topics=settings.topics,
            secrets=settings.secrets,
            keys=keys or None,
        )
    results = [_backtest_key(name, key, series, history, show) for key, history in histories]
    remarks = [str(source.skipped), source.times.problem or "", *source.skipped.remarks]
    if not results:
        cause = source.times.problem or f"no whole window has an event of series {name}"
        raise InvalidData(f"{source.name}: {cause}")
    if histories.keys_left_out:
        remarks.append(f"{histories.keys_left_out:,} quieter keys are left out; see max_keys")
    return BandBacktest(name, series, results, remarks=list(filter(None, remarks)))


def _backtest_key(
    name: str, key: str | None, settings: SeriesSettings, history: History, show: ShowProgress
) -> WalkForwardResult:
    def on_window(row: int) -> None:
        show(f"Backtesting {band_name(name, key)}: window {row:,} of {len(history):,}")

    return walk_forward(name, key, settings, history, on_window)


def _parse_time(text: str | None) -> int | None:
    if text is None:
        return None
    if (time_ms := read_time(text)) is None:
        raise InvalidSettings(f"needs a time such as 2027-01-31T12:00:00Z, got {shorten(text)}")
    return time_ms
