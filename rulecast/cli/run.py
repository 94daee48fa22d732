"""`rulecast run`: the long-running processes."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from rulecast.cli.common.options import Config
from rulecast_stream.runtime.stop import StopFlag

app = typer.Typer(help="Run a long-running process until SIGTERM or Ctrl-C.", no_args_is_help=True)


class StartPosition(StrEnum):
    LATEST = "latest"
    EARLIEST = "earliest"


Workers = Annotated[
    int, typer.Option(min=1, max=256, metavar="N", help="Processes to run, one for each core.")
]
From = Annotated[
    StartPosition,
    typer.Option("--from", help="Where a new group starts. Later starts go on from there."),
]


@app.command("all")
def run_all(config: Config = None, start: From = StartPosition.LATEST) -> None:
    """Run all four processes, for a small site, and print incidents. If one ends, all do."""
    # Before the slow imports, so that an early signal is clean too.
    stop = StopFlag.on_signals(has_deadline=True)
    from rulecast.cli.all_processes import run_all_processes
    from rulecast_stream.config.loading import load_settings

    run_all_processes(load_settings(config), stop, earliest=start is StartPosition.EARLIEST)


@app.command()
def scorer(config: Config = None, workers: Workers = 1, start: From = StartPosition.LATEST) -> None:
    """Check events against the live rules, and write anomalies."""
    stop = StopFlag.on_signals(has_deadline=True)
    from rulecast_stream.config.loading import load_settings
    from rulecast_stream.services.process import run_process
    from rulecast_stream.services.scorer.service import run_scorer

    service = partial(run_scorer, earliest=start is StartPosition.EARLIEST)
    run_process("scorer", service, load_settings(config), stop, workers)


@app.command()
def watcher(
    config: Config = None, workers: Workers = 1, start: From = StartPosition.LATEST
) -> None:
    """Judge clients, surges and series, and write incidents."""
    stop = StopFlag.on_signals(has_deadline=True)
    from rulecast_stream.config.loading import load_settings
    from rulecast_stream.services.process import run_process
    from rulecast_stream.services.watcher.service import run_watcher

    service = partial(run_watcher, earliest=start is StartPosition.EARLIEST)
    run_process("watcher", service, load_settings(config), stop, workers)


@app.command()
def archiver(config: Config = None, workers: Workers = 1) -> None:
    """Write every event to Parquet files. The trainer and query engines read them."""
    stop = StopFlag.on_signals(has_deadline=True)
    from rulecast_stream.config.loading import load_settings
    from rulecast_stream.services.archiver.service import run_archiver
    from rulecast_stream.services.process import run_process

    run_process("archiver", run_archiver, load_settings(config), stop, workers)


@app.command()
def trainer(
    config: Config = None,
    once: Annotated[
        bool,
        typer.Option("--once", help="Train each model and series once; exit 1 if any fails."),
    ] = False,
    take_over: Annotated[
        bool,
        typer.Option("--take-over", help="Replace what another version store published."),
    ] = False,
) -> None:
    """Learn rules, limits and bands on a schedule, and publish them."""
    stop = StopFlag.on_signals(has_deadline=True)
    from rulecast_stream.config.loading import load_settings
    from rulecast_stream.services.process import run_process
    from rulecast_trainer.service.scheduler import run_trainer

    service = partial(run_trainer, once=once, take_over=take_over)
    run_process("trainer", service, load_settings(config), stop)
