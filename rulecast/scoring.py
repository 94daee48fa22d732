"""How `rulecast score` and `rulecast backtest` open their data, and how they end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from rulecast.terminal import complain

if TYPE_CHECKING:
    from stream.rules.document import Document
    from trainer.scoring import Scoring
    from trainer.settings import Settings


@contextmanager
def open_scoring(
    document: "Document", data: str, settings: "Settings", time_field: str | None
) -> Iterator["Scoring"]:
    from trainer.data import open_data
    from trainer.scoring import Scoring

    time_field = time_field or settings.time_field
    with settings.open_engine() as engine:
        source = open_data(
            data, time_field=time_field, on_skip=complain, s3=settings.s3, engine=engine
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
        complain(message)
    if problems:
        raise typer.Exit(1)
