"""`rulecast bands backtest`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rulecast.cli.common.options import Config, TimeField, check_output
from rulecast.cli.common.terminal import print_message, progress
from rulecast_stream.core.errors import InvalidSettings


def _setting(meaning: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning)


def backtest(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="SERIES.csv",
            help="A file of timestamp,value. With --series: events, by default the archive.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The CSV; by default standard output."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw it, as PNG, SVG or PDF.")
    ] = None,
    series: Annotated[
        str | None, typer.Option(metavar="NAME", help="A series from the settings file.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="With --series: only this key. May be repeated."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --series: leave out earlier events.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --series: leave out later events.")
    ] = None,
    time_field: TimeField = None,
    value_field: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The file's column of values.")
    ] = None,
    k: Annotated[float | None, _setting("Deviations on each side.", "NUMBER", "--k", "-k")] = None,
    direction: Annotated[str | None, _setting("Which side raises alerts.", "both|up|down")] = None,
    persistence: Annotated[int | None, _setting("Windows outside in a row.", "COUNT")] = None,
    recovery: Annotated[int | None, _setting("Windows inside that end it.", "COUNT")] = None,
    min_effect: Annotated[float | None, _setting("Least difference.", "NUMBER")] = None,
    min_relative_effect: Annotated[
        float | None, _setting("Least difference, as a share of the forecast.", "NUMBER")
    ] = None,
    time_zone: Annotated[str | None, _setting("The clock that the series follows.", "ZONE")] = None,
    holidays: Annotated[str | None, _setting("Dates, with commas between.", "DATES")] = None,
    interval: Annotated[str | None, _setting("The length of a window.", "DURATION")] = None,
    history: Annotated[str | None, _setting("How much is learned from.", "DURATION")] = None,
    memory: Annotated[str | None, _setting("How long extremes are kept.", "DURATION")] = None,
    horizon: Annotated[str | None, _setting("How far is forecast.", "DURATION")] = None,
    retrain: Annotated[str | None, _setting("How often it is retrained.", "DURATION")] = None,
    config: Config = None,
) -> None:
    """Walk forward through a series, and show its bands and incidents.

    The options from --k to --retrain are series settings, in place of the defaults or the
    settings file's.
    """
    given = dict(locals())
    if series is None and (data is None or key or since or until):
        raise InvalidSettings("give a SERIES.csv, or --series NAME; only that takes keys and times")
    if series is not None and value_field:
        raise InvalidSettings("--value-field is for a SERIES.csv; a series names its own field")
    _check_outputs(output, plot, data)
    with progress("Backtesting") as show:
        from rulecast_stream.config.loading import load_settings
        from rulecast_stream.config.series import SeriesSettings
        from rulecast_trainer.evaluation.band_backtest.report import summarize, write_csv
        from rulecast_trainer.evaluation.band_backtest.run import backtest_events, backtest_file

        changes = {
            name: given[name]
            for name in SeriesSettings.model_fields
            if name != "key" and given.get(name) is not None
        }
        settings = load_settings(config)
        if series is None:
            result = backtest_file(str(data), time_field, value_field, changes, show, settings.s3)
        else:
            if time_field:
                settings = settings.model_copy(update={"time_field": time_field})
            result = backtest_events(settings, series, data, key, (since, until), changes, show)
    if output is None:
        write_csv(result, sys.stdout)
    else:
        with output.open("w", encoding="utf-8", newline="") as file:
            write_csv(result, file)
    if plot:
        from rulecast_trainer.evaluation.band_backtest.plot import write_plot

        write_plot(result, plot)
    for line in summarize(result):
        print_message(line)


def _check_outputs(output: Path | None, plot: Path | None, data: str | None) -> None:
    """Refuse bad output paths before the backtest starts."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidSettings(f"--plot {plot}: the name should end in .png, .svg or .pdf")
    check_output(output, data)
    check_output(plot, data)
