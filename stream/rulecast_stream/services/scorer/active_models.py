"""Scoring a batch with all running models, plus shadows, pauses and missing-field counts."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.kernels.cells import EVERY_ROW, count_missing
from rulecast_stream.columns.scanner import Scanner, ScanResult
from rulecast_stream.jit.simd import Bytes
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.scanned_batch import ScannedBatch
from rulecast_stream.rules.evaluator import MultiVerdicts
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.scoring import ScoringPipeline
from rulecast_stream.services.scorer.running_model import RunningModel

# Missing fields in batches up to this size are counted at the next flush, to save cache misses.
_MAX_DEFERRED_BATCH = 100


class ActiveModels:
    def __init__(self, models: Sequence[RunningModel], time_field: str | None) -> None:
        models = [model for model in models if not model.state.paused]
        self._time_field = time_field
        self._anomaly_counts = {model.name: model.anomalies_by_rule for model in models}
        self._read_topics = frozenset(topic for model in models for topic in model.read_topics)
        versions = [each for model in models for each in (model.live, model.shadow) if each]
        self._pipeline = ScoringPipeline(versions)
        # By each version's index in the pipeline. A shadow comes right after its live version.
        indexes = {version: index for index, version in enumerate(versions)}
        self._live = {indexes[model.live]: model for model in models if model.live}
        self._shadows = {indexes[model.shadow]: model for model in models if model.shadow}
        self.scanner = Scanner([*self._pipeline.fields, *filter(None, [time_field])])
        slots = {field: slot for slot, field in enumerate(self.scanner.fields)}
        counted: list[tuple[int, int]] = []
        self._count_ranges: dict[RunningModel, slice] = {}
        for index, model in self._live.items():
            own = [EVERY_ROW, *map(slots.__getitem__, model.live_fields)]
            self._count_ranges[model] = slice(len(counted), len(counted) + len(own))
            counted += [(index, slot) for slot in own]
        self._counted_slots = np.array(counted, np.int64).reshape(-1, 2)
        self._field_counts = np.zeros(len(counted), np.int64)
        self._uncounted: list[tuple[Bytes, Mask]] = []

    def score(self, messages: MessageBatch, scan: ScanResult) -> Iterator[Anomaly]:
        batch = ScannedBatch(messages, scan, self._read_topics, self._time_field)
        verdicts = self._pipeline.evaluate(batch)
        self._uncounted.append((scan.columns.kinds, verdicts.in_scope))
        if len(messages) > _MAX_DEFERRED_BATCH:
            self._count_missing_fields()
        now = time.monotonic()
        for model in self._live.values():
            if now >= model.missing_fields.check_at:
                model.missing_fields.check(scan.columns, batch.in_topics(model.live_topics))
        self._compare_and_clear_shadows(verdicts)
        if not len(rows := np.logical_or.reduce(verdicts.flagged).nonzero()[0]):
            return iter(())
        self._unflag_paused_events(verdicts, messages, rows)
        return self._count_anomalies(self._pipeline.explain(batch, verdicts.by_document(), rows))

    def export_counts(self) -> None:
        self._count_missing_fields()
        for model, counts in self._count_ranges.items():
            model.export_field_counts(self._field_counts[counts])
        self._field_counts[:] = 0

    def _count_missing_fields(self) -> None:
        for kinds, in_scope in self._uncounted:
            count_missing(kinds, in_scope, self._counted_slots, self._field_counts)
        self._uncounted.clear()

    def _compare_and_clear_shadows(self, verdicts: MultiVerdicts) -> None:
        """A shadow's verdicts go to the metrics, and raise no anomaly."""
        flagged, in_scope = verdicts.flagged, verdicts.in_scope
        for index, model in self._shadows.items():
            by_live, either_scope = np.zeros_like(flagged[index]), in_scope[index]
            if model.live:
                by_live, either_scope = flagged[index - 1], either_scope | in_scope[index - 1]
            model.count_shadow_verdicts(by_live, flagged[index], either_scope)
            flagged[index] = False

    def _unflag_paused_events(
        self, verdicts: MultiVerdicts, messages: MessageBatch, rows: Indexes
    ) -> None:
        """Events that were sent during a pause raise no anomaly, however late they are read."""
        for index, model in self._live.items():
            if model.state.past_pauses_ms:
                sent_ms = messages.take(rows.tolist()).kafka_times_ms.tolist()
                verdicts.flagged[index, rows] &= [not model.state.was_paused_at(t) for t in sent_ms]

    def _count_anomalies(self, anomalies: Iterator[Anomaly]) -> Iterator[Anomaly]:
        for anomaly in anomalies:
            self._anomaly_counts[anomaly["model"]][anomaly["rules"][0]["id"]] += 1
            yield anomaly
