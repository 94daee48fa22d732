"""`rulecast rules`: what is on the control topic, and changing it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulecast.cli.common.options import Config, Model
from rulecast.cli.common.terminal import print_message

if TYPE_CHECKING:
    from rulecast_trainer.release.registry import ModelRegistry

app = typer.Typer(help="See and change the rules that scorers run.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
NameOrFile = Annotated[
    str, typer.Argument(metavar="MODEL", help="The model's name, or a .json file of rules.")
]
Shadow = Annotated[bool, typer.Option("--shadow", help="The candidate beside the live rules.")]
Operator = Annotated[
    bool, typer.Option("--operator", help="Your own 'or' and 'unless' rules, kept over retrains.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
]
_VERSION_HELP = "A stored version, a file, 'live' or 'shadow'."


@app.command("list")
def list_models(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="List this model's stored versions.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    config: Config = None,
) -> None:
    """List the models, with what is live and how training last ended."""
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.rules.listing import print_models, print_versions

    if model is None:
        print_models(Connection(config), as_json=as_json)
    else:
        print_versions(Connection(config), model, as_json=as_json)


@app.command()
def show(
    model: NameOrFile = "default",
    version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="A stored version, not the live one.")
    ] = None,
    shadow: Shadow = False,
    operator: Operator = False,
    merged: Annotated[
        bool, typer.Option("--merged", help="Add the operator rules, as scorers do.")
    ] = False,
    as_json: Annotated[
        bool | None,
        typer.Option(
            "--json/--text",
            help="By default a pipe gets JSON, and a terminal text.",
            show_default=False,
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Print a model's rules, as sentences or as the JSON document."""
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.rules.versions import VersionLookup, names_a_file
    from rulecast.ruleset import RuleSet, load
    from rulecast_stream.rules.sentences import describe_document

    connection = Connection(config)
    if names_a_file(model):
        if version or shadow or operator or merged:
            raise typer.BadParameter("a file has no versions, shadow or operator rules")
        document = load(model).document
    else:
        versions, kind = VersionLookup(connection, model), _kind(shadow, operator)
        document = versions.stored(version) if version else versions.published(kind or "rules")
        if merged and not operator:
            document = versions.model.with_operator_rules(document)
    if as_json or (as_json is None and not sys.stdout.isatty()):
        sys.stdout.buffer.write(RuleSet(document).to_json().encode())
    else:
        print(describe_document(document, connection.settings.secrets))


@app.command()
def diff(
    model: NameOrFile = "default",
    old: Annotated[str | None, typer.Argument(metavar="OLD", help=_VERSION_HELP)] = None,
    new: Annotated[str | None, typer.Argument(metavar="NEW", help=_VERSION_HELP)] = None,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="Compare on this, not on the topic's latest."),
    ] = None,
    events: Annotated[
        int, typer.Option(min=1, metavar="N", help="Latest events to compare on.")
    ] = 100_000,
    examples: Annotated[
        int, typer.Option(min=0, metavar="N", help="Events to show for each side.")
    ] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Every change in full, as JSON.")] = False,
    config: Config = None,
) -> None:
    """Show the events that change verdict, and the rules that differ.

    With one version, it goes from the live rules to that one. With none, it goes from the live
    rules to the shadow or to a newer candidate that was held back, or else from the version
    that was live before. Two files in place of MODEL and OLD need no broker, given --data.
    """
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.rules.diff import print_diff
    from rulecast.cli.rules.versions import names_a_file

    if names_a_file(model) and (new or not old):
        raise typer.BadParameter("give two files, or a model and its versions")
    connection = Connection(config)
    print_diff(
        connection, model, old, new, data=data, limit=events, examples=examples, as_json=as_json
    )


@app.command()
def publish(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A rule document (JSON).")],
    model: Model = None,
    shadow: Shadow = False,
    operator: Operator = False,
    dry_run: DryRun = False,
    force: Annotated[
        bool, typer.Option("--force", help="Publish it even if it looks like a mistake.")
    ] = False,
    config: Config = None,
) -> None:
    """Try a document on recent events, and send it to every scorer.

    It is refused if it evidently cannot do what was meant, as with a misspelt field.
    """
    from rulecast.cli.rules.publish import publish_file

    kind = _kind(shadow, operator) or "rules"
    publish_file(file, model, kind, config, force=force, dry_run=dry_run)


@app.command()
def promote(model: Name = "default", config: Config = None) -> None:
    """Make the shadow version the live one."""
    with _registry(config) as registry:
        registry.promote(model)
        print_message(_describe_live(registry, model))


@app.command()
def rollback(
    model: Name = "default",
    version: Annotated[
        str | None, typer.Argument(metavar="VERSION", help="By default the one live before.")
    ] = None,
    config: Config = None,
) -> None:
    """Restore a stored version and pin it. No retrain replaces a pinned version."""
    with _registry(config, is_switch=False) as registry:
        registry.rollback(model, version)
        print_message(_describe_live(registry, model))


@app.command()
def pin(model: Name = "default", config: Config = None) -> None:
    """Keep the trainer from replacing the live version."""
    with _registry(config) as registry:
        registry.set_pinned(model, True)
        print_message(_describe_live(registry, model))


@app.command()
def unpin(model: Name = "default", config: Config = None) -> None:
    """Let the trainer replace the live version again."""
    with _registry(config) as registry:
        registry.set_pinned(model, False)
        print_message(f"Model {model} is not pinned")


@app.command()
def pause(model: Name = "default", config: Config = None) -> None:
    """Switch a model off everywhere. Events that arrive meanwhile are never scored by it."""
    with _registry(config) as registry:
        registry.pause(model)
        print_message(f"Model {model} is paused")


@app.command()
def resume(model: Name = "default", config: Config = None) -> None:
    """Switch a paused model on again."""
    with _registry(config) as registry:
        registry.resume(model)
        print_message(_describe_live(registry, model))


@app.command()
def retire(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")],
    shadow: Shadow = False,
    operator: Operator = False,
    config: Config = None,
) -> None:
    """Withdraw a model, or only its shadow or operator rules. Its stored versions stay."""
    kind = _kind(shadow, operator)
    with _registry(config) as registry:
        registry.retire(model, kind)
        if kind:
            print_message(f"Retired the {kind} rules of model {model}")
        else:
            print_message(
                f"Retired model {model}; a trainer whose settings list it will publish it again"
            )


@app.command()
def prune(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="By default every model.")
    ] = None,
    keep: Annotated[
        str | None,
        typer.Option(metavar="PERIOD", help="Delete versions older than this, such as 90d."),
    ] = None,
    secrets: Annotated[
        bool, typer.Option("--secrets", help="Delete what holds a secret or an e-mail address.")
    ] = False,
    dry_run: DryRun = False,
    config: Config = None,
) -> None:
    """Delete stored versions. The live one and the shadow always stay.

    With --keep, so do the newest and the one that a rollback would restore.
    """
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.rules.prune import prune_versions

    if (keep is not None) == secrets:
        raise typer.BadParameter("give either --keep or --secrets")
    prune_versions(Connection(config), model, keep, dry_run=dry_run)


def _kind(shadow: bool, operator: bool) -> str | None:
    if shadow and operator:
        raise typer.BadParameter("give --shadow or --operator, not both")
    return "shadow" if shadow else "operator" if operator else None


@contextmanager
def _registry(config: Path | None, *, is_switch: bool = True) -> Iterator["ModelRegistry"]:
    from rulecast.cli.common.connection import SWITCH_WAIT_SECONDS, VERSION_WAIT_SECONDS, Connection

    wait_seconds = SWITCH_WAIT_SECONDS if is_switch else VERSION_WAIT_SECONDS
    with Connection(config).registry(wait_seconds) as registry:
        yield registry


def _describe_live(registry: "ModelRegistry", name: str) -> str:
    model = registry.model(name)
    version = f"is at version {model.rules.version}" if model.rules else "has no live rules"
    paused = ", paused" if model.state.paused else ""
    pinned = ", pinned until 'rulecast rules unpin'" if model.state.pinned else ""
    return f"Model {name} {version}{paused}{pinned}"
