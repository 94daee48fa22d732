"""`rulecast detect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rulecast.cli.common.options import Anomalous, Config, Data, Normal, TimeField, check_output
from rulecast.cli.common.startup import fast_startup
from rulecast.cli.common.terminal import print_message, print_warning, progress
from rulecast.files import replace_file
from rulecast_stream.core.errors import InvalidSettings


def _option(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words, show_default=False)


@fast_startup()
def detect(
    data: Data,
    output: Annotated[
        Path | None, _option("FILE", "Write the incidents as JSON Lines.", "--output", "-o")
    ] = None,
    report: Annotated[Path | None, _option("FILE", "Also write an HTML page.")] = None,
    entity: Annotated[
        list[str] | None, _option("FIELD", "Also judge each of its values as a client. Repeatable.")
    ] = None,
    rules: Annotated[
        list[Path] | None, _option("FILE", "Your own rules, for events or entities. Repeatable.")
    ] = None,
    label: Annotated[
        str | None, _option("FIELD", "True labels, to measure precision and recall.")
    ] = None,
    anomalous: Anomalous = None,
    normal: Normal = None,
    save_learned: Annotated[
        Path | None, _option("FILE", "Write what had been learned by the end.")
    ] = None,
    learned: Annotated[
        Path | None, _option("FILE", "Judge by what --save-learned wrote, and learn nothing.")
    ] = None,
    time_field: TimeField = None,
    config: Config = None,
) -> None:
    """Find the attacks and outages in DATA. No broker or set-up is needed.

    It walks forward through the events as the live system would, and retrains as it goes.
    """
    from rulecast.detection import detect_in, open_events
    from rulecast.training import reading_problems
    from rulecast_stream.config.loading import load_settings
    from rulecast_trainer.evaluation.backtest.labels import Labels

    if (anomalous or normal) and not label:
        raise InvalidSettings("--anomalous and --normal need --label FIELD")
    outputs = [file for file in (output, report, save_learned) if file]
    for file in outputs:
        check_output(file, data, config, learned, *(rules or ()))
    if len({file.resolve() for file in outputs}) < len(outputs):
        raise InvalidSettings("--output, --report and --save-learned each need a file of their own")
    settings = load_settings(config)
    source = open_events(data, settings, time_field)
    labels = Labels(label, anomalous=anomalous or (), normal=normal or ()) if label else None
    try:
        with progress("Starting") as show:
            found = detect_in(
                source,
                settings,
                entities=entity or (),
                rules=rules or (),
                labels=labels,
                learned=learned,
                on_progress=show,
            )
    finally:
        for problem in reading_problems(source):
            print_warning(problem)
    if output:
        found.save(output)
    if report:
        replace_file(report, found.to_html().encode())
    if save_learned:
        found.save_learned(save_learned)
    print(found, flush=True)
    for file in outputs:
        print_message(f"Wrote {file}")
    if source.skipped:
        raise typer.Exit(1)
