"""The command line: which commands exist, and how any of them fails."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rulecast.commands import (
    archive,
    backtest,
    bands,
    demo,
    doctor,
    export,
    live_bands,
    replay,
    rules,
    run,
    score,
    topics,
    train,
)
from rulecast.terminal import say
from stream.errors import RulecastError


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        """Typer loads pydantic to convert a flag, unless its value is a plain boolean."""
        if option := super().get_help_option(ctx):
            option.default = False
        return option


app = typer.Typer(
    cls=_Group,
    help="Anomaly detection for Kafka event streams, with rules that explain themselves.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich takes longer to load than all the rest of `--help`.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command()(demo.demo)
app.command()(train.train)
app.command()(score.score)
app.command()(backtest.backtest)
app.command()(export.export)
app.command()(doctor.doctor)
app.command()(replay.replay)
app.command()(replay.simulate)
app.add_typer(run.app, name="run", cls=_Group)
app.add_typer(rules.app, name="rules", cls=_Group)
bands.app.command("list")(live_bands.list_bands)
bands.app.command("k")(live_bands.set_k)
app.add_typer(bands.app, name="bands", cls=_Group)
app.add_typer(archive.app, name="archive", cls=_Group)
app.add_typer(topics.app, name="topics", cls=_Group)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version as installed_version

        print(f"rulecast {installed_version('rulecast')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="rulecast")
    except RulecastError as error:
        say(f"rulecast: {error}")
        sys.exit(1)
    except MemoryError:
        say("rulecast: out of memory")
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        say(f"rulecast: {cause}")
        sys.exit(1)
