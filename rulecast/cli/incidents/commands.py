"""The commands of `rulecast incidents`."""

from typing import Annotated

import typer

from rulecast.cli.common.options import Config

app = typer.Typer(help="Read incidents, and say which of them were real.", no_args_is_help=True)

IncidentId = Annotated[str, typer.Argument(metavar="ID", help="An incident's id, or its start.")]
AsJson = Annotated[bool, typer.Option("--json", help="One JSON object a line.")]
Severity = Annotated[
    str, typer.Option(metavar="LEAST", help="Leave out milder ones: info, ticket or page.")
]
Reason = Annotated[
    str, typer.Option("--reason", "-m", metavar="TEXT", help="Why, for whoever reads it later.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default your login.")]


@app.command("list")
def list_incidents(
    since: Annotated[
        str, typer.Option(metavar="PERIOD", help="Resolved ones of this long ago, or 'all'.")
    ] = "7d",
    only_open: Annotated[bool, typer.Option("--open", help="Only those that are open.")] = False,
    severity: Severity = "info",
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List recent incidents. The open ones come last, where they stay in sight."""
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.incidents.listing import print_incidents

    print_incidents(Connection(config), since, severity, only_open=only_open, as_json=as_json)


@app.command()
def show(incident: IncidentId, as_json: AsJson = False, config: Config = None) -> None:
    """Show one in full. That is what happened, who did it, its signature and its verdicts."""
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.incidents.listing import print_incident

    print_incident(Connection(config), incident, as_json=as_json)


@app.command()
def tail(severity: Severity = "info", as_json: AsJson = False, config: Config = None) -> None:
    """Follow incidents. Prints the open ones, then each that opens, gets worse or resolves."""
    from rulecast.cli.common.connection import Connection
    from rulecast.cli.incidents.following import follow_incidents
    from rulecast.cli.incidents.listing import severities_from
    from rulecast_stream.runtime.stop import StopFlag

    severities, connection = severities_from(severity), Connection(config)
    clients, cluster = connection.clients, connection.cluster
    follow_incidents(clients, cluster, StopFlag.on_signals(), severities, as_json=as_json)


@app.command()
def confirm(
    incident: IncidentId, reason: Reason = "", by: By = None, config: Config = None
) -> None:
    """It was real: never learn its events. Rules that would stop catching it are held."""
    from rulecast.cli.incidents.verdicts import give_verdict

    give_verdict(config, incident, "confirmed", by, reason)


@app.command()
def dismiss(
    incident: IncidentId, reason: Reason = "", by: By = None, config: Config = None
) -> None:
    """It was ordinary traffic: let training learn its events."""
    from rulecast.cli.incidents.verdicts import give_verdict

    give_verdict(config, incident, "dismissed", by, reason)


@app.command()
def undo(incident: IncidentId, reason: Reason = "", by: By = None, config: Config = None) -> None:
    """Take back the verdict, which leaves the incident with none."""
    from rulecast.cli.incidents.verdicts import give_verdict

    give_verdict(config, incident, "undone", by, reason)
