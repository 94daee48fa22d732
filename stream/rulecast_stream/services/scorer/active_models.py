"""The running models, judged together: a batch costs a few array operations, however many run."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from rulecast_stream.columns.cell_values import CellValues
from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.kernels.cells import EVERY_ROW, count_missing
from rulecast_stream.columns.scanner import Scanner, ScanResult
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.columns.values import parse_event
from rulecast_stream.jit.simd import Bytes
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.rules.evaluator import MultiEvaluator, MultiVerdicts
from rulecast_stream.rules.explain import Anomaly, Origin
from rulecast_stream.services.scorer.running_model import RunningModel

_FEW_EVENTS = 100  # Such batches are counted later, together, while that code is in the cache.


class ActiveModels:
    """Each model's live rules and its shadow are a *document* of the panel."""

    def __init__(self, models: Sequence[RunningModel], time_field: str | None) -> None:
        self._time_field = time_field
        self._judges = [judge for model in models for judge in model.judges]
        numbers = {judge: number for number, judge in enumerate(self._judges)}
        self._live = {numbers[model.live]: model for model in models if model.live in numbers}
        self._shadows = {numbers[each.shadow]: each for each in models if each.shadow in numbers}
        self._panel = MultiEvaluator([judge.evaluator for judge in self._judges])
        told = [model.explainer.group_field for model in self._live.values()]
        self.scanner = Scanner([*self._panel.fields, *filter(None, [time_field, *told])])
        self._has_every_topic = all(judge.has_every_topic for judge in self._judges)

        slots = {field: slot for slot, field in enumerate(self.scanner.fields)}
        watched: list[tuple[int, int]] = []
        self._parts: dict[RunningModel, slice] = {}
        for document, model in self._live.items():
            own = [EVERY_ROW, *map(slots.__getitem__, self._judges[document].evaluator.fields)]
            self._parts[model] = slice(len(watched), len(watched) + len(own))
            watched += [(document, slot) for slot in own]
        self._watched = np.array(watched, np.int64).reshape(-1, 2)
        self._coverage = np.zeros(len(watched), np.int64)
        self._uncounted: list[tuple[Bytes, Mask]] = []

    def score(self, batch: MessageBatch, scan: ScanResult) -> Iterator[Anomaly]:
        columns = scan.columns
        times_ms = batch.times_ms(columns, self._time_field) if self._panel.needs_times else None
        verdicts = self._panel.judge(columns, times_ms)
        eligible = self._eligible(batch, scan)
        judged = verdicts.in_scope & eligible
        flagged = verdicts.flagged & judged
        self._uncounted.append((columns.kinds, judged))
        if len(batch) > _FEW_EVENTS:
            self._count()
        now = time.monotonic()
        for document, model in self._live.items():
            if now >= model.absence.look_at:
                model.absence.look(columns, np.broadcast_to(eligible, judged.shape)[document])
        for document, model in self._shadows.items():
            by_live, either = np.zeros(len(batch), np.bool_), judged[document]
            if model.live:  # It is the document before.
                by_live, either = flagged[document - 1], either | judged[document - 1]
            model.compare_shadow(by_live, flagged[document], either)
            flagged[document] = False
        if rows := np.logical_or.reduce(flagged).nonzero()[0].tolist():
            values = CellValues(columns, lambda row: parse_event(batch.values[row]))
            return chain.from_iterable(
                self._explain(batch.take(rows), rows, values, verdicts, flagged)
            )
        return iter(())

    def export_counts(self) -> None:
        self._count()
        for model, part in self._parts.items():
            model.export_coverage(self._coverage[part])
        self._coverage[:] = 0

    def _count(self) -> None:
        for kinds, judged in self._uncounted:
            count_missing(kinds, judged, self._watched, self._coverage)
        self._uncounted.clear()

    def _eligible(self, batch: MessageBatch, scan: ScanResult) -> Mask:
        if self._has_every_topic:
            return scan.readable
        return np.array([scan.readable & batch.in_topics(judge.topics) for judge in self._judges])

    def _explain(
        self,
        hits: MessageBatch,
        rows: list[int],
        values: CellValues,
        verdicts: MultiVerdicts,
        flagged: Mask,
    ) -> Iterator[Iterator[Anomaly]]:
        """Gives each model's anomalies. `hits` are the messages in `rows`."""
        kafka_times = hits.kafka_times_ms.tolist()
        times = hits.or_kafka_times(self._written_times(values, rows)).tolist()
        places = hits.topics, hits.partitions, hits.offsets, kafka_times
        origins = dict(zip(rows, map(Origin.of_message, *places, times), strict=True))
        for document, model in self._live.items():
            if model.state.past_pauses_ms:
                flagged[document, rows] &= [not model.state.was_paused_at(at) for at in kafka_times]
            if len(own := flagged[document].nonzero()[0]):
                own_origins = map(origins.__getitem__, own.tolist())
                yield model.counted(
                    model.explainer.explain_rows(values, verdicts.of(document), own, own_origins)
                )

    def _written_times(self, values: CellValues, rows: list[int]) -> Indexes | None:
        if not self._time_field:
            return None
        written = (read_time(values.read(row, self._time_field)) for row in rows)
        return np.array([NO_TIME if each is None else each for each in written], np.int64)
