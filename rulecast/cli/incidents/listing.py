"""`incidents list` and `incidents show`."""

from collections.abc import Collection

import orjson
from pydantic import TypeAdapter, ValidationError

from rulecast.cli.common.connection import Connection, exit_past_hung_calls
from rulecast.cli.common.incident_text import incident_details, incident_table
from rulecast.cli.common.tables import iso_seconds
from rulecast.cli.common.terminal import print_message
from rulecast.cli.incidents.reading import find_incident, read_known
from rulecast_stream.config.types import Duration
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.text import pluralize, shorten
from rulecast_stream.core.time import MILLISECOND, now_ms
from rulecast_stream.detectors.finding import SEVERITIES
from rulecast_trainer.release.known_incidents import KnownIncident


def print_incidents(
    connection: Connection, since: str, severity: str, *, only_open: bool, as_json: bool
) -> None:
    since_ms, severities = _start_of(since), severities_from(severity)
    with exit_past_hung_calls():
        known = [each for each in read_known(connection) if each.record.severity in severities]
        resolved = [each for each in known if each.record.status == "resolved"]
        recent = [each for each in resolved if each.record.updated_ms >= since_ms]
        shown = recent * (not only_open) + [x for x in known if x.record.status == "open"]
        if as_json:
            for each in shown:
                print(_to_json(each))
            return
        if shown:
            verdicts = {each.record.id: each.history.in_force or "" for each in shown}
            print("\n".join(incident_table([each.record for each in shown], verdicts)), flush=True)
        else:
            print_message(
                "No open incidents"
                if only_open
                else "No incidents" + " in this period" * bool(resolved)
            )
        if (older := len(resolved) - len(recent)) and not only_open:
            print_message(f"--since all adds {pluralize(older, 'older incident')}")


def print_incident(connection: Connection, name: str, *, as_json: bool) -> None:
    with exit_past_hung_calls():
        incident = find_incident(read_known(connection), name)
        verdicts = [
            f"{each.verdict} by {each.by} at {iso_seconds(each.at)}"
            + (f": {each.reason}" if each.reason else "")
            for each in incident.history.verdicts
        ]
        more = {"Verdicts": verdicts, "Training": [describe_training(incident)]}
        lines = incident_details(incident.record, connection.settings.secrets, more)
        print(_to_json(incident) if as_json else "\n".join(lines))


def describe_training(incident: KnownIncident) -> str:
    record = incident.record
    what = "its events" if record.signature else "the volume of its period"
    if incident.is_confirmed:
        return f"never learns {what}"
    if incident.is_left_out:
        return f"does not learn {what}, unless it is dismissed"
    if incident.history.in_force:
        return f"may learn {what}"
    cause = "it lasted and became normal" if record.is_normal else "it is only a change"
    return f"may learn {what}, unless it is confirmed: {cause}"


def severities_from(least: str) -> Collection[str]:
    if least not in SEVERITIES:
        raise InvalidSettings(f"--severity should be info, ticket or page, got {shorten(least)}")
    return SEVERITIES[SEVERITIES.index(least) :]


def _start_of(since: str) -> int:
    if since == "all":
        return 0
    try:
        return int(now_ms() - TypeAdapter(Duration).validate_python(since) // MILLISECOND)
    except ValidationError:
        raise InvalidSettings(
            f"--since should be a period such as '12h' or '30d', or 'all'; got {shorten(since)}"
        ) from None


def _to_json(incident: KnownIncident) -> str:
    history = incident.history
    verdicts = {"verdict": history.in_force, "verdicts": history.model_dump()["verdicts"]}
    return orjson.dumps(incident.record.to_dict() | verdicts).decode()
