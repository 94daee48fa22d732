"""`rulecast backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from rulecast.cli.common.options import (
    Anomalous,
    Config,
    Data,
    Model,
    Normal,
    RulesFile,
    TimeField,
    check_output,
)
from rulecast.cli.common.scoring import open_scoring, report_problems
from rulecast.cli.common.startup import fast_startup
from rulecast.cli.common.terminal import print_message, progress
from rulecast.files import replace_file
from rulecast_stream.core.errors import InvalidData, InvalidSettings


def backtest(
    rules: RulesFile,
    data: Data,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML page with plots.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="True labels, to measure precision and recall."),
    ] = None,
    anomalous: Anomalous = None,
    normal: Normal = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    time_field: TimeField = None,
    model: Model = None,
    config: Config = None,
) -> None:
    """Show what RULES would have flagged in DATA.

    It gives the alerts per day, each rule's hits, and examples.
    """
    from rulecast.ruleset import load
    from rulecast_stream.config.loading import load_settings

    if (anomalous or normal) and not label:
        raise InvalidSettings("--anomalous and --normal need --label FIELD")
    check_output(report, rules, data)
    settings, document = load_settings(config), load(rules, model=model).document
    with (
        fast_startup(),
        progress("Backtesting") as show,
        open_scoring(document, data, settings, time_field) as scoring,
    ):
        from rulecast_trainer.evaluation.backtest.labels import Labels
        from rulecast_trainer.evaluation.backtest.page import to_html
        from rulecast_trainer.evaluation.backtest.run import run_backtest
        from rulecast_trainer.evaluation.backtest.summary import to_json, to_text

        scoring.source.on_progress = lambda events: show(f"Backtesting: {events:,} events")
        labels = Labels(label, anomalous=anomalous or (), normal=normal or ()) if label else None
        result = run_backtest(scoring, labels=labels, with_distributions=report is not None)
        if scoring.schema_check.no_fields_message:
            raise InvalidData(scoring.schema_check.no_fields_message)
    if report:
        replace_file(report, to_html(result).encode())
        print_message(f"Wrote {report}")
    print(to_json(result).decode() if as_json else to_text(result), flush=True)
    report_problems(scoring, result.own_warnings)
