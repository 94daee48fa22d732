"""The command line: registers the commands, and turns errors into one line and exit code 1."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rulecast.cli import backtest, demo, detect, export, replay, run, score, simulate, topics, train
from rulecast.cli.archive import commands as archive
from rulecast.cli.bands import commands as bands
from rulecast.cli.common.terminal import guard_standard_streams, print_message
from rulecast.cli.doctor.command import doctor
from rulecast.cli.incidents import commands as incidents
from rulecast.cli.rules import commands as rules
from rulecast_stream.core.errors import RulecastError


class _Group(TyperGroup):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        guard_standard_streams()
        return super().main(*args, **kwargs)

    def get_help_option(self, ctx: Any) -> Any:
        """Gives `--help` a boolean default; otherwise Typer imports pydantic to convert it."""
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
app.command()(detect.detect)
app.command()(train.train)
app.command()(score.score)
app.command()(backtest.backtest)
app.command()(export.export)
app.command()(doctor)
app.command()(replay.replay)
app.command()(simulate.simulate)
app.add_typer(run.app, name="run", cls=_Group)
app.add_typer(incidents.app, name="incidents", cls=_Group)
app.add_typer(rules.app, name="rules", cls=_Group)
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
        print_message(f"rulecast: {error}")
        sys.exit(1)
    except MemoryError:
        print_message("rulecast: out of memory")
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        print_message(f"rulecast: {cause}")
        sys.exit(1)
