"""`rulecast train`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulecast.cli.common.options import Config, Data, check_output
from rulecast.cli.common.startup import fast_startup
from rulecast.cli.common.terminal import print_message, progress

if TYPE_CHECKING:
    from rulecast_stream.config.training import TrainingOptions

_BUDGETS = {"alert_rate", "alerts_per_day"}


def _option(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words, show_default=False)


@fast_startup()
def train(
    data: Data,
    output: Annotated[
        Path | None, _option("FILE", "Where to write the rules; else to a pipe.", "--output", "-o")
    ] = None,
    alert_rate: Annotated[
        str | None, _option("RATE", "Share of events to flag, as 0.01 or 1%. By default 0.1%.")
    ] = None,
    alerts_per_day: Annotated[float | None, _option("N", "The budget as a daily count.")] = None,
    exclude: Annotated[list[str] | None, _option("FIELD", "Never learn it. Repeatable.")] = None,
    include: Annotated[
        list[str] | None, _option("FIELD", "Learn it even if it looks like an id or a counter.")
    ] = None,
    fields: Annotated[
        list[str] | None, _option("FIELD", "Learn only the fields named so.", "--field")
    ] = None,
    incidents: Annotated[
        list[str] | None, _option("START/END", "A period to keep out of training.", "--incident")
    ] = None,
    incidents_file: Annotated[
        Path | None,
        _option("FILE", "Leave out the events of what 'detect -o' wrote.", "--incidents"),
    ] = None,
    max_rules: Annotated[int | None, _option("N", "Rules to learn at most. By default 12.")] = None,
    form: Annotated[
        str | None, _option("FORM", "dnf, scorecard or auto: longer rules that copy the teacher.")
    ] = None,
    teacher: Annotated[
        str | None, _option("NAME", "forest (the default), lof, knn or a .onnx file.")
    ] = None,
    no_guards: Annotated[bool, typer.Option("--no-guards", help="Write no guard rules.")] = False,
    max_rows: Annotated[int | None, _option("N", "Events to sample. By default 200,000.")] = None,
    seed: Annotated[int | None, _option("N", "The same data and seed give the same rules.")] = None,
    time_field: Annotated[str | None, _option("FIELD", "The field with events' times.")] = None,
    model: Annotated[
        str, _option("NAME", "The model's name. Its table in the settings applies.")
    ] = "default",
    report: Annotated[Path | None, _option("FILE", "Also write the figures, as JSON.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the rule document, even on a terminal.")
    ] = False,
    config: Config = None,
) -> None:
    """Learn rules from a file or folder of events. No broker is needed."""
    import orjson

    from rulecast.files import replace_file
    from rulecast.ruleset import RuleSet
    from rulecast.training import reading_problems
    from rulecast_stream.config.loading import load_settings
    from rulecast_stream.datasets.engines.engine import open_engine
    from rulecast_stream.datasets.source import open_data
    from rulecast_stream.incidents.exclusions import Exclusions
    from rulecast_stream.incidents.record_file import read_incidents
    from rulecast_trainer.pipeline.training import train_model

    settings = load_settings(config)
    flags = {
        "alert_rate": alert_rate,
        "alerts_per_day": alerts_per_day,
        "exclude": _split(exclude),
        "include": _split(include),
        "fields": _split(fields),
        "incidents": incidents,
        "max_rules": max_rules,
        "form": form,
        "teacher": teacher,
        "guards": False if no_guards else None,
        "max_rows": max_rows,
        "seed": seed,
    }
    options = _options_with_flags(settings.models.get(model), flags)
    check_output(output, data, incidents_file)
    check_output(report, data, incidents_file)
    records = read_incidents(incidents_file) if incidents_file else []
    time_field = time_field or settings.time_field
    with open_engine(settings) as engine, progress("Starting") as show:
        source = open_data(data, time_field=time_field, s3=settings.s3, engine=engine)
        try:
            trained = train_model(
                source,
                options,
                model=model,
                exclusions=Exclusions.of(records, settings.secrets),
                secrets=settings.secrets,
                roles=settings.fields,
                on_stage=show,
                refuse_typos=True,
            )
        finally:
            for problem in reading_problems(source):
                print_message(problem)
    rules = RuleSet(trained.document).to_json().encode()
    prints_json = as_json or not (output or sys.stdout.isatty())
    if output:
        replace_file(output, rules)
    if prints_json:
        typer.echo(rules, nl=False)
    if report:
        replace_file(report, orjson.dumps(trained.report, option=orjson.OPT_INDENT_2) + b"\n")
    typer.echo(trained.summary(), err=prints_json)
    if output:
        typer.echo(f"Wrote     {output} ({len(rules) / 1000:,.1f} kB)", err=prints_json)
    elif not prints_json:
        typer.echo("Wrote     nothing; add -o FILE to keep the rules, or --json to print them")


def _split(names: list[str] | None) -> list[str] | None:
    return names and [part.strip() for name in names for part in name.split(",") if part.strip()]


def _options_with_flags(
    table: "TrainingOptions | None", flags: dict[str, Any]
) -> "TrainingOptions":
    """A flag replaces the setting of its name, except that a list adds to it."""
    from rulecast_stream.config.training import TrainingOptions

    given = {name: value for name, value in flags.items() if value is not None}
    written = {name: getattr(table, name) for name in TrainingOptions.model_fields if table}
    if not _BUDGETS.isdisjoint(given):
        written |= dict.fromkeys(_BUDGETS)
    for name, value in given.items():
        written[name] = [*written.get(name, ()), *value] if isinstance(value, list) else value
    return TrainingOptions.checked(written)
