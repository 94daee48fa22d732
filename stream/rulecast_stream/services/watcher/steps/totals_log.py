"""Folding the totals log into closed steps. The outcome depends on nothing but the log."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import Message
from pydantic import BaseModel, ConfigDict, ValidationError

from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.incidents.series_findings import SeriesAlert
from rulecast_stream.kafka.chunked_log import ChunkJoiner
from rulecast_stream.services.watcher.state_records import PartitionCheckpoint
from rulecast_stream.services.watcher.steps.log_entries import (
    DocumentsChange,
    Incomplete,
    PartitionClaim,
    PartitionTotals,
    SeriesChange,
    ShardResults,
    StepsClosed,
    decode_entry,
    steps_id,
)
from rulecast_stream.services.watcher.steps.open_step import OpenStep
from rulecast_stream.windows.activity import Activity

log = logging.getLogger(__name__)

_MAX_RESOLVED = 1000


class LogPosition(BaseModel):
    """All that a reader needs to go on from a place in the log, but for open steps' totals."""

    model_config = ConfigDict(frozen=True)

    topic_id: str = ""
    read_from: int | None = None  # Before `next_offset` if an entry was unfinished there.
    next_offset: int = 0
    closed_ms: int = 0
    unseen_ms: int = 0  # No step from here on has been closed or has any totals.
    whole_from_ms: int = 0  # Totals of earlier steps may have expired before they were read.
    owners: dict[str, tuple[str, int]] = {}  # By partition: its owner, and the last sequence.
    checkpoints: dict[str, PartitionCheckpoint] = {}
    learned: str = ""
    alerts: tuple[SeriesChange, ...] = ()  # Those that no step has taken yet.
    resolved: tuple[str, ...] = ()  # The latest alerts that ended. A fenced leader may repeat one.


class ClosedStep(NamedTuple):
    start_ms: int
    activity: Activity
    learned: str
    alerts: list[SeriesAlert]
    incomplete: Incomplete | None
    coarsened_rows: int


class LateEvents(NamedTuple):
    events: int
    start_ms: int


Outcome = list[ClosedStep] | ShardResults | LateEvents | None


class TotalsLog:
    """Read from `position`, it gives the steps from `position.unseen_ms` on in full."""

    def __init__(self, settings: IncidentSettings, position: LogPosition) -> None:
        self.position = position
        self.open_steps: dict[int, OpenStep] = defaultdict(OpenStep)
        self._step_ms = settings.step_ms
        self._joiner = ChunkJoiner(steps_id(settings))
        self._positions = {position.unseen_ms: position}  # The latest for each `unseen_ms`.
        self._lacks_start = self._has_warned = False

    def position_for(self, start_ms: int) -> LogPosition:
        """The latest one from which this step and all later ones can be read again."""
        earlier = [each for each in self._positions if each <= start_ms]
        return self._positions[max(earlier) if earlier else min(self._positions)]

    def forget_before(self, start_ms: int) -> None:
        """No earlier step will be asked of `position_for`."""
        first_ms = self.position_for(start_ms).unseen_ms
        self._positions = {ms: each for ms, each in self._positions.items() if ms >= first_ms}

    def apply(self, message: Message) -> Outcome:
        offset, value, outcome = message.offset() or 0, self._joiner.add(message), None
        if offset < self.position.next_offset:
            return None
        if self.position.read_from is None:
            self._lacks_start = offset > 0
        try:
            outcome = None if value is None else self._apply_entry(value)
        except (ValidationError, InvalidData):
            if not self._has_warned:
                log.warning("The totals topic holds records that this release cannot read")
            self._has_warned = True
        oldest = self._joiner.oldest_offset
        self._update(read_from=offset + 1 if oldest is None else oldest, next_offset=offset + 1)
        self._positions[self.position.unseen_ms] = self.position
        return outcome

    def _apply_entry(self, value: bytes) -> Outcome:
        entry, payload = decode_entry(value)
        position = self.position
        match entry:
            case PartitionClaim():
                new = (each for each in entry.partitions if self.owner_of(each) != entry.owner)
                self._update(owners=position.owners | dict.fromkeys(new, (entry.owner, 0)))
            case PartitionTotals():
                return self._add_totals(entry, payload)
            case DocumentsChange():
                self._update(learned=entry.learned)
            case SeriesChange(alert=alert) if alert.incident_id not in position.resolved:
                ended = () if alert.is_open else (alert.incident_id,)
                resolved = (position.resolved + ended)[-_MAX_RESOLVED:]
                self._update(alerts=(*position.alerts, entry), resolved=resolved)
            case StepsClosed() if entry.next_ms > position.closed_ms:
                return self._close(entry)
            case ShardResults():
                return entry
        return None

    def owner_of(self, partition: str) -> str | None:
        return self.position.owners.get(partition, (None,))[0]

    def _add_totals(self, entry: PartitionTotals, payload: bytes) -> LateEvents | None:
        position, name = self.position, entry.checkpoint.name
        owner, sequence = position.owners.get(name, (entry.owner, 0))  # Its claim may have expired.
        if entry.owner != owner or entry.sequence <= sequence:
            return None
        late, unseen_ms = None, position.unseen_ms
        for start_ms, activity in Activity.from_bytes(payload).by_step() if payload else ():
            if start_ms < position.closed_ms:
                events = int(activity.events.sum())
                late = LateEvents(events + late.events if late else events, start_ms)
            else:
                self.open_steps[start_ms].add(activity)
                unseen_ms = max(unseen_ms, start_ms + self._step_ms)
        self._update(
            unseen_ms=unseen_ms,
            owners=position.owners | {name: (owner, entry.sequence)},
            checkpoints=position.checkpoints | {name: entry.checkpoint},
        )
        return late

    def _close(self, entry: StepsClosed) -> list[ClosedStep]:
        if self._lacks_start and not self.position.closed_ms:
            self._update(whole_from_ms=entry.until_ms + self._step_ms)
        steps = list(self._take_steps(entry))
        for start_ms in [each for each in self.open_steps if each < entry.next_ms]:
            del self.open_steps[start_ms]
        self._update(closed_ms=entry.next_ms, unseen_ms=max(self.position.unseen_ms, entry.next_ms))
        return steps

    def _take_steps(self, entry: StepsClosed) -> Iterator[ClosedStep]:
        """An alert goes with the step that reaches its time, or else with the last."""
        position, step_ms = self.position, self._step_ms
        for start_ms in range(max(entry.from_ms, position.closed_ms), entry.until_ms, step_ms):
            alerts, end_ms = [], start_ms + step_ms
            while (waiting := self.position.alerts) and (
                waiting[0].time_ms < end_ms or end_ms == entry.until_ms
            ):
                alerts.append(waiting[0].alert)
                self._update(alerts=waiting[1:])
            step = self.open_steps.pop(start_ms, OpenStep())
            is_cut = start_ms < position.whole_from_ms
            incomplete = "partial" if is_cut else entry.incomplete.get(start_ms)
            yield ClosedStep(
                start_ms, step.whole(), position.learned, alerts, incomplete, step.coarsened_rows
            )

    def _update(self, **changes: object) -> None:
        self.position = self.position.model_copy(update=changes)
