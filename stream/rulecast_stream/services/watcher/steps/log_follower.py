"""Reading the totals log, and feeding its closed steps to the judges that this watcher runs."""

import logging
import time
from collections.abc import Callable, Mapping

from confluent_kafka import Message

from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.kafka.chunked_log import LogLost, LogReader
from rulecast_stream.services.watcher.steps.judges import LEADER, IncidentJudge, StepJudge
from rulecast_stream.services.watcher.steps.log_entries import ShardResults
from rulecast_stream.services.watcher.steps.snapshots import SnapshotStore
from rulecast_stream.services.watcher.steps.step_metrics import StepMetrics
from rulecast_stream.services.watcher.steps.totals_log import LateEvents, LogPosition, TotalsLog

log = logging.getLogger(__name__)

_MAX_READING_SECONDS = 0.5  # In one turn of the loop, so that a backlog of steps stalls nothing.


class LogFollower:
    def __init__(
        self,
        settings: IncidentSettings,
        reader: LogReader,
        snapshots: SnapshotStore,
        metrics: StepMetrics,
    ) -> None:
        self._settings = settings
        self._reader = reader
        self._snapshots = snapshots
        self._metrics = metrics
        self.judges: dict[str, StepJudge] = {}
        self.totals = TotalsLog(settings, LogPosition())
        self._is_reading = False

    @property
    def leader(self) -> IncidentJudge | None:
        judge = self.judges.get(LEADER)
        return judge if isinstance(judge, IncidentJudge) else None

    def stop(self) -> None:
        """For a watcher that has no partitions left."""
        self._is_reading = False
        self.totals = TotalsLog(self._settings, LogPosition())
        self._reader.pause()

    def catch_up(self, wanted: Mapping[str, Callable[[], StepJudge]]) -> None:
        """Restore the judges that it lacks, and block until the log's present end is reached."""
        added = {name: make() for name, make in wanted.items() if name not in self.judges}
        positions = [self._snapshots.restore(judge) for judge in added.values()]
        end_offset = self._reader.end_offset()
        kept = {name: judge for name, judge in self.judges.items() if name in wanted}
        is_same_topic = self.totals.position.topic_id == self._reader.topic_id
        if positions or not (self._is_reading and is_same_topic):
            positions += [self.totals.position_for(each.next_ms) for each in kept.values()]
            positions = positions or [self._snapshots.position_of(LEADER)]
            self._rewind(min(positions, key=self._offset_of), kept | added)
        self.judges = kept | added
        try:
            self._read_until(end_offset)
        except LogLost as error:
            log.warning("Reading it from its start: %s", error)
            self._snapshots.mark_unsaved()
            self._rewind(LogPosition(), self.judges)
            self._read_until(end_offset)

    def poll(self) -> bool:
        """Whether anything was read. After `LogLost`, it reads nothing until `catch_up`."""
        deadline, has_read = time.monotonic() + _MAX_READING_SECONDS, False
        try:
            while self._is_reading and time.monotonic() < deadline:
                if not (messages := self._reader.poll()):
                    break
                has_read = True
                for message in messages:
                    self._apply(message, is_live=True)
        except LogLost:
            self._is_reading = False
            self._snapshots.mark_unsaved()
            raise
        return has_read

    def save_snapshots(self) -> None:
        for judge in self.judges.values():
            if self._snapshots.is_due(judge):
                self._snapshots.save(judge, self.totals.position_for(judge.next_ms))

    def _offset_of(self, position: LogPosition) -> int:
        return position.next_offset if position.topic_id == self._reader.topic_id else -1

    def _rewind(self, position: LogPosition, judges: Mapping[str, StepJudge]) -> None:
        if position.topic_id != self._reader.topic_id:
            if position.topic_id:
                self._snapshots.mark_unsaved()
            position = LogPosition(topic_id=self._reader.topic_id)
        self._reader.seek(position.read_from)
        self.totals, self._is_reading = TotalsLog(self._settings, position), True
        if isinstance(leader := judges.get(LEADER), IncidentJudge):
            leader.rewind()

    def _read_until(self, end_offset: int) -> None:
        for message in self._reader.read_until(end_offset):
            self._apply(message, is_live=False)

    def _apply(self, message: Message, *, is_live: bool) -> None:
        match outcome := self.totals.apply(message):
            case list():
                for judge in self.judges.values():
                    judge.on_steps(outcome)
                judged_ms = (judge.next_ms for judge in self.judges.values())
                self.totals.forget_before(min(judged_ms, default=self.totals.position.closed_ms))
            case ShardResults() if self.leader:
                self.leader.on_results(outcome)
            case LateEvents() if self.leader and is_live:
                self._metrics.count_late(outcome)
