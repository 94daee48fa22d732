"""`incidents confirm`, `dismiss` and `undo`."""

import getpass
from pathlib import Path

from pydantic import ValidationError

from rulecast.cli.common.connection import SWITCH_WAIT_SECONDS, Connection, exit_past_hung_calls
from rulecast.cli.common.terminal import print_message
from rulecast.cli.incidents.listing import describe_training
from rulecast.cli.incidents.reading import find_incident, read_known
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.time import now_ms
from rulecast_stream.core.validation import describe_error
from rulecast_stream.incidents.record import short_id
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.kafka.control.verdicts import (
    VERDICTS,
    Decision,
    IncidentVerdict,
    parse_verdicts,
)
from rulecast_trainer.release.publisher import VERDICT_RECORDS


def give_verdict(
    config: Path | None, name: str, decision: Decision, by: str | None, reason: str
) -> None:
    connection = Connection(config)
    reason = connection.settings.secrets.redact(reason)
    try:
        verdict = IncidentVerdict(verdict=decision, by=by or _login(), at=now_ms(), reason=reason)
    except ValidationError as error:
        raise InvalidSettings(describe_error(error, IncidentVerdict)) from None
    with exit_past_hung_calls():
        incident = find_incident(read_known(connection), name)
        record = incident.record

        def add_verdict(entries: dict[str, ControlEntry]) -> dict[str, bytes]:
            history = parse_verdicts(entries.get(VERDICTS))
            if decision == "undone" and not history.in_force:
                raise InvalidSettings(f"incident {record.id} has no verdict to undo")
            return {VERDICTS: history.followed_by(verdict).to_json()}

        with connection.publisher(SWITCH_WAIT_SECONDS) as publisher:
            publisher.update(VERDICT_RECORDS, record.id, decision, add_verdict)
            now = describe_training(
                incident._replace(history=incident.history.followed_by(verdict))
            )
            done = "Undid the verdict on" if decision == "undone" else decision.capitalize()
            print_message(f"{done} {short_id(record.id)}: {record.title}")
            print_message(f"From its next run, training {now}")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        raise InvalidSettings("cannot tell who you are; give --by NAME") from None
