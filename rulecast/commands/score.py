"""`rulecast score`, and the opening and closing that `rulecast backtest` shares with it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from rulecast.commands.options import Config, Data, Model, RulesFile
from rulecast.startup import lean_start
from rulecast.terminal import progress, say

if TYPE_CHECKING:
    from stream.rules.document import Document
    from trainer.scoring import Scoring
    from trainer.settings import Settings

_EVENTS_BEFORE_WARNING = 10

TimeField = Annotated[
    str | None,
    typer.Option(metavar="FIELD", help="Each event's time, in place of the setting time_field."),
]


def score(
    rules: RulesFile,
    data: Data,
    time_field: TimeField = None,
    model: Model = None,
    config: Config = None,
) -> None:
    """Print the anomalies in DATA as JSON Lines.

    Bad lines and files are named and passed over, and the exit status is then 1.
    """
    import orjson

    from rulecast.configuration import load_settings
    from stream.rules.explain import Explainer
    from stream.rules.ruleset import load
    from trainer.small_files import score_small_file

    settings, document = load_settings(config), load(rules, model=model).document
    explainer = Explainer(
        document, secrets=settings.secrets, include_fields=settings.include_fields
    )
    try:
        few = score_small_file(document, data, explainer, time_field or settings.time_field)
        if few is not None:
            _write(orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE) for each in few)
            return
        with lean_start(), open_scoring(document, data, settings, time_field) as scoring:
            # A spinner would mix with the anomalies.
            is_quiet = sys.stdout.isatty() or scoring.source.is_stream
            with nullcontext(lambda _: None) if is_quiet else progress("Scoring") as show:
                _print_anomalies(scoring, show)
            finish(scoring)
    except BrokenPipeError:
        # The reader has enough. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def open_scoring(
    document: "Document", data: str, settings: "Settings", time_field: str | None
) -> Iterator["Scoring"]:
    from trainer.data import open_data
    from trainer.scoring import Scoring

    time_field = time_field or settings.time_field
    with settings.open_engine() as engine:
        source = open_data(
            data, time_field=time_field, on_skip=_tell, s3=settings.s3, engine=engine
        )
        yield Scoring(
            document, source, secrets=settings.secrets, include_fields=settings.include_fields
        )


def finish(scoring: "Scoring", remarks: Sequence[str] = ()) -> None:
    """Say what was amiss. Exit with 1 if the verdicts do not cover all of the data."""
    problems = list(scoring.fit.problems())
    if scoring.source.skipped:
        problems.append(scoring.source.skipped.totals)
    for message in (*scoring.fit.remarks(), *remarks, *problems):
        _tell(message)
    if problems:
        raise typer.Exit(1)


def _print_anomalies(scoring: "Scoring", show: Callable[[str], None]) -> None:
    found = 0
    may_warn = scoring.source.is_stream  # It may never end, so this cannot wait for its end.
    scoring.source.on_progress = lambda events: show(
        f"Scored {events:,} events, {found:,} anomalies"
    )
    for lines in scoring.lines():
        found += len(lines)
        _write(lines)
        if may_warn and scoring.fit.events >= _EVENTS_BEFORE_WARNING:
            may_warn = False
            if message := scoring.fit.no_fields:
                _tell(f"so far, {message}")


def _write(lines: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(lines)
    sys.stdout.buffer.flush()


def _tell(message: str) -> None:
    say(f"rulecast: {message}")
