"""The judges of closed steps: one for each shard of entities, and the leader's for incidents."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.entities.detector import EntityDetector
from rulecast_stream.detectors.entities.result import EntityResult
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.incidents.engine import IncidentEngine
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import ClosedWindows
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.steps.log_entries import ShardResults, steps_id
from rulecast_stream.services.watcher.steps.step_metrics import StepMetrics
from rulecast_stream.services.watcher.steps.totals_log import ClosedStep

log = logging.getLogger(__name__)

LEADER = "incidents"

_FORGOTTEN = "It is no longer watched, since the watchers started afresh"


class StepJudge:
    """It has judged the steps before `next_ms`, and skips those when the log is read again."""

    def __init__(
        self, name: str, detector: EntityDetector | IncidentEngine, settings: Settings
    ) -> None:
        self.name = name
        self.detector = detector
        self.next_ms = 0
        self.unsaved: Counter[str] = Counter()  # The steps and the rows since its last snapshot.
        self._settings = settings
        self.learned: str | None = None  # The documents in use, as the log has them.

    def on_steps(self, steps: Sequence[ClosedStep]) -> None:
        raise NotImplementedError

    def use(self, learned: str) -> None:
        if learned != self.learned:
            self.learned = learned
            self._use(_parse(learned))

    def _begin(self, step: ClosedStep) -> None:
        self.use(step.learned)
        self.next_ms = step.start_ms + self._settings.incidents.step_ms
        self.unsaved.update(steps=1, rows=len(step.activity))

    def _use(self, learned: Learned) -> None:
        raise NotImplementedError


class ShardJudge(StepJudge):
    """Its results reach the leader through the log, even from the same process."""

    detector: EntityDetector

    def __init__(self, shard: int, settings: Settings, writer: StagedWriter) -> None:
        detector = EntityDetector(settings, shard, settings.incidents.shards)
        super().__init__(shard_name(shard), detector, settings)
        self._shard = shard
        self._writer = writer

    def on_steps(self, steps: Sequence[ClosedStep]) -> None:
        results = {}
        for step in steps:
            if step.start_ms >= self.next_ms:
                self._begin(step)
                results[step.start_ms] = self.detector.check(step.start_ms, step.activity)
        if results:
            entry = ShardResults(shard=self._shard, results=results)
            self._writer.write_entry(WriteStage.TOTALS, entry)

    def _use(self, learned: Learned) -> None:
        self.detector.use(learned.layout(self._settings), learned.entities, learned.limits)


class IncidentJudge(StepJudge):
    """Runs the engine on a step once every shard has judged it.

    After a crash it works the same records out again, and sends those that may not have been sent.
    """

    detector: IncidentEngine

    def __init__(
        self, settings: Settings, store: StateStore, writer: StagedWriter, metrics: StepMetrics
    ) -> None:
        super().__init__(LEADER, IncidentEngine(settings), settings)
        self._id = steps_id(settings.incidents)
        self._store = store
        self._writer = writer
        self._metrics = metrics
        self._steps: deque[ClosedStep] = deque()
        self._results: list[dict[int, EntityResult]] = []
        self._judged_ms: list[int] = []  # By shard: the start of its latest step.
        self.rewind()

    @property
    def awaited_shard(self) -> int | None:
        return self._judged_ms.index(min(self._judged_ms)) if self._steps else None

    def rewind(self) -> None:
        """The log is about to be read again."""
        self._steps.clear()
        self._results = [{} for _ in range(self._settings.incidents.shards)]
        self._judged_ms = [-1] * len(self._results)

    def on_steps(self, steps: Sequence[ClosedStep]) -> None:
        self._steps.extend(each for each in steps if each.start_ms >= self.next_ms)

    def on_results(self, entry: ShardResults) -> None:
        shard, before_ms = entry.shard, self.next_ms
        first_ms = max(self.next_ms, self._judged_ms[shard] + 1)
        self._results[shard] |= {ms: each for ms, each in entry.results.items() if ms >= first_ms}
        self._judged_ms[shard] = max(self._judged_ms[shard], *entry.results)
        reported_ms = self._store.closed_until_ms(self._id)
        # A shard that has passed a step without a result lost it along with part of the log.
        while self._steps and self._steps[0].start_ms <= min(self._judged_ms):
            step = self._steps.popleft()
            self._judge(step, is_new=step.start_ms >= reported_ms)
        if self.next_ms > max(before_ms, reported_ms):
            closed = ClosedWindows(series_id=self._id, next_ms=self.next_ms)
            self._writer.write_state(WriteStage.CLEANUP, closed)
        if self.next_ms > before_ms:
            self.export_progress()

    def resolve_forgotten(self, published: Iterable[IncidentRecord]) -> None:
        """Of these open incidents, resolve those that the engine does not know, and never will."""
        known = {each.id for each in self.detector.open_incidents()}
        for record in (each for each in published if each.id not in known):
            ending = {
                "status": "resolved",
                "ended_ms": record.updated_ms,
                "updated_ms": record.updated_ms + 1,
                "reason": f"{record.reason}. {_FORGOTTEN}",
            }
            self._writer.write_incident(record.model_copy(update=ending))
            log.warning("Incident %s resolved: %s. %s", record.id, record.title, _FORGOTTEN)

    def export_progress(self) -> None:
        self._metrics.set_progress(self.next_ms, self.detector.open_incidents())

    def _judge(self, step: ClosedStep, *, is_new: bool) -> None:
        self._begin(step)
        found = (each.pop(step.start_ms, None) for each in self._results)
        results = [each for each in found if each is not None]
        open_ids = {each.id for each in self.detector.open_incidents()}
        records = self.detector.close_step(
            step.start_ms, step.activity, results, step.alerts, not step.incomplete
        )
        if not is_new:
            return
        self._metrics.record_step(step, results)
        for record in records:
            self._writer.write_incident(record)
            if record.status == "resolved":
                log.info("Incident %s resolved: %s", record.id, record.title)
            elif record.id not in open_ids:
                self._metrics.count_opened(record)
                summary = record.id, record.severity, record.title, record.reason
                log.info("Incident %s opened (%s): %s. %s", *summary)

    def _use(self, learned: Learned) -> None:
        self.detector.use(learned)


def shard_name(shard: int) -> str:
    return f"shard-{shard}"


@lru_cache(1)
def _parse(learned: str) -> Learned:
    return Learned.from_json(learned.encode()) if learned else Learned()
