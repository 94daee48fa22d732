"""Keeping the roles, the baseline and the entities' limits fresh on the control topic.

The baseline is not kept in the version store: it names busy clients, and can be learned again.
"""

import logging
from collections import Counter

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import MILLISECOND, now_ms, to_iso
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.detectors.baseline import BaselineDocument
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.control.learning import BASELINE, PublishedLearning
from rulecast_stream.kafka.control.models import KINDS
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_trainer.baselines.step_counts import (
    StepCountJob,
    StepCounts,
    first_late_ms,
    first_step_ms,
)
from rulecast_trainer.baselines.training import HISTORY_MS, BaselineTrainer
from rulecast_trainer.release.incident_log import IncidentLog
from rulecast_trainer.release.limits import publish_limits
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.release.status import TrainingStatus
from rulecast_trainer.service.rounds import TrainingTask

log = logging.getLogger(__name__)

_ROUND_EVENTS = 50_000_000  # After so many of a long history, the models get their turn.
_FIRST_WAIT_MS = 2000  # For the archive's first events. It doubles, up to `trainer.retry`.


class BaselineRetrainer:
    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        publisher: Publisher,
        incidents: IncidentLog,
        metrics: TrainerMetrics,
        *,
        take_over: bool,
    ) -> None:
        self._settings, self._clients, self._publisher = settings, clients, publisher
        self._incidents, self._metrics, self._take_over = incidents, metrics, take_over
        self._retry_ms = min(settings.trainer.retry, settings.trainer.interval) // MILLISECOND
        # By this long after a step, its events are in the archive.
        self._lag_ms = settings.archive.max_file_age // MILLISECOND + settings.incidents.grace_ms
        self._trainer: BaselineTrainer | None = None
        self._learned_counts: StepCounts = Counter()
        self._published: ControlEntry | None = None  # To restore a re-created topic.
        self._due_ms, self._empty_wait_ms = 0, _FIRST_WAIT_MS
        for result in ("published", "unchanged", "waiting", "held", "failed"):
            metrics.baseline_runs.labels(result)

    @property
    def is_due(self) -> bool:
        return self._due_ms <= now_ms()

    @property
    def is_catching_up(self) -> bool:
        return self._due_ms == 0

    def training_task(self) -> TrainingTask[TrainingStatus]:
        """A task that trains and publishes. If it fails, it is due again soon."""
        self._due_ms = now_ms() + self._retry_ms
        return TrainingTask(self._train, None, HISTORY_MS, 0)

    def restore(self) -> None:
        """Write the baseline again if the topic has lost it."""
        if self._published and not self._record():
            write_entries(self._clients, [self._published])
            log.warning("Restored the baseline to the control topic")

    def _train(self, source: JobSource) -> TrainingStatus:
        record, own_store = self._record(), self._publisher.store.id
        if record and record.store not in ("", own_store) and not self._take_over:
            self._published = None
            return TrainingStatus(
                "held",
                f"It was published from another version store ({record.store[:8]}); "
                "run the trainer with --take-over to replace it",
            )
        live, topics = self._live(), self._settings.event_topics
        # After an error, the learners may hold a part of a stretch.
        trainer, self._trainer = self._trainer, None
        trainer = trainer or BaselineTrainer(
            self._settings, topics=topics, finds_time=False, previous=live.baseline
        )
        step_ms, started_ms = trainer.layout.step_ms, now_ms()
        scope = Scope((), topics, Period(started_ms - HISTORY_MS, started_ms + step_ms))
        if not (counts := source.run(StepCountJob(scope, step_ms))):
            return self._wait_for_events(live.baseline)
        first_ms, end_ms = first_step_ms(counts), max(counts) + step_ms
        until_ms = min(end_ms, (started_ms - self._lag_ms) // step_ms * step_ms)
        if live.baseline is None or until_ms <= first_ms:  # Watchers are waiting for the roles.
            trainer.recognise_stored(source, first_ms, end_ms)
            if live.baseline is None:
                self._publish_baseline(trainer.learned.baseline)
        has_new_events = until_ms > trainer.until_ms
        if until_ms > first_ms:
            self._rewind_for_late_events(trainer, counts)
            exclusions = self._incidents.exclusions()
            trainer.train(source, first_ms, until_ms, exclusions, live.rules, _ROUND_EVENTS)
            if trainer.until_ms < until_ms:
                self._trainer, self._due_ms = trainer, 0
                reached = to_iso(trainer.until_ms)[:16]
                return TrainingStatus("waiting", f"Still reading the archive, now at {reached}Z")
        status = self._publish(trainer.learned, live)
        self._trainer = trainer
        due_ms = max(trainer.due_ms, first_ms + step_ms)
        # The archive may be catching up on old events, or may have stopped.
        wait_ms = self._retry_ms if has_new_events else max(due_ms - until_ms, self._retry_ms)
        is_ahead = due_ms + self._lag_ms > started_ms
        self._due_ms = due_ms + self._lag_ms if is_ahead else now_ms() + wait_ms
        return status

    def _rewind_for_late_events(self, trainer: BaselineTrainer, counts: StepCounts) -> None:
        if (late_ms := first_late_ms(self._learned_counts, counts, trainer.until_ms)) is not None:
            trainer.rewind(late_ms)
        # What stays learned keeps its old count, so that late events add up over the runs.
        kept = {step: self._learned_counts[step] for step in counts if step < trainer.until_ms}
        self._learned_counts = Counter({**counts, **kept})

    def _wait_for_events(self, live: BaselineDocument | None) -> TrainingStatus:
        self._due_ms = now_ms() + min(self._empty_wait_ms, self._retry_ms)
        self._empty_wait_ms = min(2 * self._empty_wait_ms, self._retry_ms)
        if live and live.events and live.until_ms < now_ms() - HISTORY_MS:
            self._publish_baseline(BaselineDocument(roles=live.roles, chosen=live.chosen))
        return TrainingStatus("waiting", "The archive has no recent events yet")

    def _publish(self, learned: Learned, live: Learned) -> TrainingStatus:
        if (baseline := learned.baseline) is None:
            return TrainingStatus("waiting", "The archive has no readable events yet")
        registry, incidents = ModelRegistry(self._publisher), self._incidents.refresh()
        holds = [
            publish_limits(registry, each, baseline.events, incidents, take_over=self._take_over)
            for each in learned.limits
        ]
        self._publish_baseline(baseline)
        before = live.baseline
        if before is None or before.roles != baseline.roles:
            log.info("Roles: %s", baseline.roles.describe())
        for note in baseline.notes:
            if before is None or note not in before.notes:
                log.warning("Roles: %s", note)
        details = list(filter(None, holds))
        if baseline == before:
            return TrainingStatus("unchanged", "; ".join(["The archive has nothing new", *details]))
        details.insert(0, f"Published {baseline.describe()}")
        if waits := learned.warming_up():
            details.append(f"warming up: {'; '.join(waits)}")
        return TrainingStatus("published", "; ".join(details))

    def _publish_baseline(self, baseline: BaselineDocument | None) -> None:
        if baseline is None:
            return
        entry = ControlEntry(
            BASELINE, self._settings.name, baseline.to_json(), self._publisher.store.id, now_ms()
        )
        entry.check_size()
        if not (record := self._record()) or (record.value, record.store) != (
            entry.value,
            entry.store,
        ):
            write_entries(self._clients, [entry])
            self._metrics.baseline_published_at.set_to_current_time()
        self._published = entry

    def _record(self) -> ControlEntry | None:
        return self._publisher.topic_records(BASELINE).get(self._settings.name)

    def _live(self) -> Learned:
        published, records = PublishedLearning(self._settings), self._publisher.topic_records
        published.apply(entry for kind in (BASELINE, *KINDS) for entry in records(kind).values())
        return published.learned
