"""An incident with its verdicts, and what follows from them for training and for the gate."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, MILLISECOND
from rulecast_stream.incidents.exclusions import Exclusion, Exclusions, may_be_learned
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.kafka.control.verdicts import NO_VERDICTS, VerdictHistory
from rulecast_stream.kafka.incident_topic import ReceivedIncident

_MIN_KEEP_MS = 30 * DAY_MS


class KnownIncident(NamedTuple):
    record: IncidentRecord
    history: VerdictHistory = NO_VERDICTS

    @property
    def is_confirmed(self) -> bool:
        return self.history.in_force == "confirmed"

    @property
    def is_left_out(self) -> bool:
        """Of training. A person's verdict overrules the incident's own severity and age."""
        return self.is_confirmed if self.history.in_force else not may_be_learned(self.record)

    @property
    def exclusion(self) -> Exclusion:
        record = self.record
        return Exclusion.of(record.id, record.started_ms, record.ended_ms, record.signature)

    def hold_ends_ms(self, hold: timedelta) -> int | None:
        """When the gate stops guarding it. None: never."""
        return None if self.is_confirmed else self.record.opened_ms + hold // MILLISECOND


def exclusions_of(incidents: Iterable[KnownIncident], secrets: Secrets) -> Exclusions:
    return Exclusions(tuple(sorted(x.exclusion for x in incidents if x.is_left_out)), secrets)


def ordinary_clients(incidents: Sequence[KnownIncident]) -> set[str]:
    """The offenders of incidents that were dismissed or became normal, and of no others."""
    left_out = {x.value for each in incidents if each.is_left_out for x in each.record.offenders}
    return {x.value for each in incidents for x in each.record.offenders} - left_out


def keep_ms(settings: Settings) -> int:
    """How long an incident is kept. By default, as long as any training may read its events."""
    if settings.incidents.keep:
        return settings.incidents.keep // MILLISECOND
    windows = [model.window // MILLISECOND for model in settings.models.values()]
    return max([_MIN_KEEP_MS, *windows, *(each.memory_ms for each in settings.series.values())])


def unexpired(
    incidents: Mapping[str, ReceivedIncident], verdicts: Mapping[str, VerdictHistory], since_ms: int
) -> dict[str, ReceivedIncident]:
    """Those written since then, and of older confirmed ones what training needs."""
    kept = {}
    for name, each in incidents.items():
        if each.written_ms >= since_ms:
            kept[name] = each
        elif verdicts.get(name, NO_VERDICTS).in_force == "confirmed":
            figures = tuple(x.model_copy(update={"reason": ""}) for x in each.record.evidence)
            details = {"reason": "", "offenders": (), "examples": (), "evidence": figures}
            kept[name] = each._replace(record=each.record.model_copy(update=details))
    return kept


def with_verdicts(
    incidents: Mapping[str, ReceivedIncident], verdicts: Mapping[str, VerdictHistory]
) -> list[KnownIncident]:
    """In the order in which they opened."""
    known = (
        KnownIncident(x.record, verdicts.get(name, NO_VERDICTS)) for name, x in incidents.items()
    )
    return sorted(known, key=lambda each: (each.record.opened_ms, each.record.id))
