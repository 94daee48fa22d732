"""`rulecast export`."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulecast.cli.common.options import Config, Model, RulesFile
from rulecast.cli.common.startup import fast_startup
from rulecast.cli.common.terminal import print_warning, progress
from rulecast_stream.core.errors import InvalidSettings

if TYPE_CHECKING:
    from rulecast_stream.rules.document import Document

_WORD = "[A-Za-z_][A-Za-z0-9_]*"
_FIELDS_NAMED = 10


class Target(StrEnum):
    python = "python"
    javascript = "javascript"
    go = "go"
    java = "java"
    sql = "sql"


class SqlEngine(StrEnum):
    duckdb = "duckdb"
    postgres = "postgres"
    spark = "spark"


def export(
    rules: RulesFile,
    to: Annotated[Target, typer.Option(case_sensitive=False, help="The language to write.")],
    schema: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="SQL: the file or folder whose columns it is for."),
    ] = None,
    dialect: Annotated[
        SqlEngine | None,
        typer.Option(case_sensitive=False, help="SQL: the engine; duckdb by default."),
    ] = None,
    time_field: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="SQL: the timestamp column that rules expire by."),
    ] = None,
    package: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Go and Java: the package; in Go, rules by default."),
    ] = None,
    model: Model = None,
    config: Config = None,
) -> None:
    """Print RULES as source code or SQL. It gives the same verdicts and needs no library."""
    from rulecast.ruleset import load

    if to != Target.sql and (schema or dialect or time_field):
        raise InvalidSettings("--schema, --dialect and --time-field go with --to sql")
    if package is not None:
        _check_package(package, to)
    document = load(rules, model=model).document
    if to == Target.sql:
        source = _sql(document, schema, dialect or SqlEngine.duckdb, time_field, config)
    else:
        from rulecast_stream.export.programs import write_program

        source = write_program(document, to.value, package)
    sys.stdout.buffer.write(source.encode())


def _check_package(package: str, to: Target) -> None:
    from rulecast_stream.core.text import shorten

    if to not in (Target.go, Target.java):
        raise InvalidSettings("--package goes with --to go or --to java")
    if not re.fullmatch(_WORD if to == Target.go else rf"{_WORD}(\.{_WORD})*", package):
        raise InvalidSettings(f"--package: {shorten(package)} is no package name in {to.title()}")


@fast_startup()
def _sql(
    document: "Document",
    data: str | None,
    engine: SqlEngine,
    time_field: str | None,
    config: Path | None,
) -> str:
    if data is None:
        raise InvalidSettings("--to sql needs --schema DATA, since SQL depends on the column types")
    from rulecast_stream.config.loading import load_settings
    from rulecast_stream.core.text import format_names
    from rulecast_stream.export.sql.dialects import DIALECTS
    from rulecast_stream.export.sql.expression import write_sql
    from rulecast_stream.export.sql.schema_inference import infer_schema

    expires = document.has_expiry
    settings = load_settings(config)
    time_field = (time_field or settings.time_field) if expires else None
    with progress("Reading the columns"):
        table = infer_schema(data, document, time_field, settings.s3)
    expression = write_sql(document, DIALECTS[engine.value], table, time_field)
    if absent := [field for field in document.fields if not table.may_hold(field)]:
        names = format_names(absent, _FIELDS_NAMED)
        print_warning(f"{data} has no column for {names}; the SQL takes them as missing")
    return expression
