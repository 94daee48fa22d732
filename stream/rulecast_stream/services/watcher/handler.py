"""One member of the watchers' group.

Each member counts its own partitions, and writes their running totals to the state topic, which
all of them read. The member that has partition 0 of a series' first topic also judges the series.
"""

import logging
import time
from collections.abc import Callable, Collection, Mapping

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.series import PublishedSeries, series_of
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.end_offsets import EndOffsetPoller, EndOffsets
from rulecast_stream.services.watcher.partition_aggregator import PartitionAggregator
from rulecast_stream.services.watcher.partition_state import Assignment
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.staged_writer import StagedWriter
from rulecast_stream.services.watcher.state_records import Checkpoint, PartialTotals, StateRecord
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.window_closer import WindowCloser

log = logging.getLogger(__name__)

_JUDGING_SECONDS = 0.5  # In one turn, so that a long backlog of windows stalls nothing.
_LONGEST_HOLD_SECONDS = 10


class Watcher:
    """A `Handler` and a `StatefulHandler`. Each probe must have had its first answer."""

    def __init__(
        self,
        settings: Settings,
        control: ControlReader,
        ledger: StateStore,
        writer: StagedWriter,
        probes: Mapping[str, EndOffsetPoller],
        metrics: WatcherMetrics,
    ) -> None:
        self._control = control
        self._ledger = ledger
        self._writer = writer
        self._probes = probes
        self._metrics = metrics
        self._board = PublishedSeries()
        self._series = [
            WatchedSeries.of(name, settings, self._board[name]) for name in settings.series
        ]
        self._descriptions: dict[str, str] = {}
        self._swap(control.catch_up())
        self._counter = PartitionAggregator(settings, self._series, ledger, metrics)
        self._closers: dict[str, WindowCloser] = {}  # By the ids of the series that it judges.
        self._arrived: dict[Partition, Assignment] = {}  # Assigned, and not yet picked up.
        self._gaps: set[Partition] = set()
        self._answers = {topic: each.answer for topic, each in probes.items() if each.answer}
        self._has_advanced = self._may_close = False

    def prepare(self) -> Collection[str]:
        if entries := self._control.poll():
            self._swap(entries)
        return self._probes.keys()

    def take(
        self, topic_ids: Mapping[Partition, str], next_offsets: Mapping[Partition, int]
    ) -> None:
        self._counter.next_offsets = next_offsets
        for partition, topic_id in topic_ids.items():
            self._arrived[partition] = Assignment(partition, topic_id, next_offsets[partition])

    def release(self, partitions: Collection[Partition]) -> None:
        self._counter.release(partitions)
        self._gaps.difference_update(partitions)
        for partition in partitions:
            self._arrived.pop(partition, None)
        for series in self._judged_with(partitions):
            self._give_up(series)

    def note_gap(self, partition: Partition) -> None:
        self._gaps.add(partition)

    def handle(self, batch: MessageBatch) -> None:
        self._counter.gather(batch)

    def turn(self, reached: Callable[[Partition], int]) -> None:
        self._settle()
        if self._writer.is_busy:
            self._writer.flush()  # Nothing newer may overtake what a failure has left.
        if self._counter.has_gathered_enough:
            self._counter.count()
        for topic, probe in self._probes.items():
            if (answer := probe.answer) and answer is not self._answers[topic]:
                self._advance(topic, answer, reached)
        self._notice(self._ledger.poll())
        if self._may_close:
            self._close_windows()

    def is_due(self, waited_seconds: float) -> bool:
        return self._has_advanced or self._writer.is_busy or waited_seconds >= _LONGEST_HOLD_SECONDS

    def flush(self) -> None:
        self._settle()
        self._counter.write(self._writer)
        self._has_advanced = False
        self._writer.flush()

    def discard(self) -> None:
        """What was staged is still true, and replaces nothing newer."""

    def _advance(self, topic: str, answer: EndOffsets, reached: Callable[[Partition], int]) -> None:
        self._answers[topic] = answer
        self._counter.advance(topic, answer, reached)
        self._has_advanced = True

    def _settle(self) -> None:
        """Pick up new partitions where their last owner left them. Raises `OutputFailed`."""
        if self._arrived:
            self._writer.flush()
            self._notice(self._ledger.catch_up())
            arrived, self._arrived = self._arrived, {}
            for arrival in arrived.values():
                self._counter.take(arrival)
            for series in self._judged_with(arrived):
                self._open(series)
        while self._gaps:
            self._counter.note_gap(self._gaps.pop())

    def _give_up(self, series: WatchedSeries) -> None:
        if closer := self._closers.pop(series.id, None):
            closer.gauges.clear()

    def _open(self, series: WatchedSeries) -> None:
        self._give_up(series)  # Its gauges may show keys that another watcher has since retired.
        self._closers[series.id] = WindowCloser(series, self._ledger, self._writer, self._metrics)

    def _notice(self, news: list[StateRecord]) -> None:
        for record in news:
            if isinstance(record, Checkpoint):
                self._may_close = True
            elif isinstance(record, PartialTotals) and record.series_id in self._closers:
                self._closers[record.series_id].notice(record)

    def _close_windows(self) -> None:
        deadline, self._may_close = time.monotonic() + _JUDGING_SECONDS, False
        for series in self._series:
            if series.id not in self._closers:
                continue
            if self._closers[series.id].is_overtaken:
                self._open(series)
                self._may_close = True
                continue
            partitions = [each for topic in series.topics for each in self._answers[topic].ends]
            self._may_close |= not self._closers[series.id].close(partitions, deadline)

    def _judged_with(self, partitions: Collection[Partition]) -> list[WatchedSeries]:
        return [each for each in self._series if Partition(min(each.topics), 0) in partitions]

    def _swap(self, entries: list[ControlEntry]) -> None:
        names = {series.name for series in self._series}
        for refusal in self._board.apply(each for each in entries if series_of(each.name) in names):
            self._metrics.rejected_documents.inc()
            log.error("%s", refusal)
        for series in self._series:
            if (description := _describe(series)) != self._descriptions.get(series.name):
                self._descriptions[series.name] = description
                log.info("%s", description)


def _describe(series: WatchedSeries) -> str:
    if series.bands():
        return f"Series {series.name} has bands, and k is {series.k:g}"
    why = "has bands only for other settings" if series.published.bands else "has no bands"
    return f"Series {series.name} {why}; its windows get no verdict until the trainer sends some"
