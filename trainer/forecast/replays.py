"""The two kinds of backtest: a file that is a series, and a configured series over events."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream.bands.document import band_name
from stream.bands.settings import SeriesSettings
from stream.clock import LATEST_MS, now_ms, read_time
from stream.errors import InvalidData, InvalidSettings
from stream.settings import S3Settings
from stream.validation import shorten, suggestion
from trainer.data import open_data
from trainer.data.jobs import run_alone
from trainer.data.needs import Period
from trainer.forecast.backtest import Walk, walk_forward
from trainer.forecast.histories import read_histories
from trainer.forecast.history import History
from trainer.forecast.series_file import SeriesFile, read_series
from trainer.settings import Settings

Show = Callable[[str], None]

FILE_SERIES = "series"


@dataclass(frozen=True)
class Replay:
    title: str
    settings: SeriesSettings
    walks: list[Walk]
    file: SeriesFile | None = None
    remarks: list[str] = field(default_factory=list)


def replay_file(
    path: str,
    time_field: str | None,
    value_field: str | None,
    changes: Mapping[str, Any],
    show: Show,
    s3: S3Settings | None = None,
) -> Replay:
    source = open_data(path, s3=s3)
    file = read_series(source, time_field, value_field)
    usual = {"measure": "mean", "field": file.value_field, "interval": file.interval}
    settings = SeriesSettings.checked({**usual, **changes})
    walk = _walk(FILE_SERIES, None, settings, file.history, show)
    return Replay(Path(path).name, settings, [walk], file, source.skipped.remarks)


def replay_events(
    settings: Settings,
    name: str,
    data: str | None,
    keys: list[str] | None,
    period: tuple[str | None, str | None],
    changes: Mapping[str, Any],
    show: Show,
) -> Replay:
    """With no `data`, the archive up to now."""
    if name not in settings.series:
        hint = suggestion(name, settings.series)
        raise InvalidSettings(f"the settings have no table [series.{name}]{hint}")
    series = SeriesSettings.checked({**dict(settings.series[name]), **changes})
    if keys and not series.key:
        raise InvalidSettings(f"series {name} has no key")
    since_ms, until_ms = (_moment(text) for text in period)
    until_ms = until_ms or (None if data else now_ms())
    steps = read_histories(
        series,
        Period(since_ms or 0, until_ms or LATEST_MS),
        topics=settings.topics,
        secrets=settings.secrets,
        keys=keys or None,
    )
    with settings.open_engine() as engine:
        source = open_data(
            data or settings.archive_folder,
            time_field=settings.time_field,
            since_ms=since_ms,
            until_ms=until_ms,
            s3=settings.s3,
            engine=engine,
        )
        histories = run_alone(source, steps)
    walks = [_walk(name, key, series, history, show) for key, history in histories]
    remarks = [str(source.skipped), source.times.problem or "", *source.skipped.remarks]
    if not walks:
        cause = source.times.problem or f"no whole window has an event of series {name}"
        raise InvalidData(f"{source.name}: {cause}")
    if histories.keys_left_out:
        remarks.append(f"{histories.keys_left_out:,} quieter keys are left out; see max_keys")
    return Replay(name, series, walks, remarks=list(filter(None, remarks)))


def _walk(
    name: str, key: str | None, settings: SeriesSettings, history: History, show: Show
) -> Walk:
    def tell(row: int) -> None:
        show(f"Backtesting {band_name(name, key)}: window {row:,} of {len(history):,}")

    return walk_forward(name, key, settings, history, tell)


def _moment(text: str | None) -> int | None:
    if text is None:
        return None
    if (time_ms := read_time(text)) is None:
        raise InvalidSettings(f"needs a time such as 2027-01-31T12:00:00Z, got {shorten(text)}")
    return time_ms
