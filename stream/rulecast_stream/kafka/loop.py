"""The one consume loop: polling, rebalances, shutdown, and "outputs durable, then offsets"."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.batch import BATCH_EVENTS, MessageBatch, batch_size, tune_gc
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.handler import Handler, StatefulHandler
from rulecast_stream.kafka.lag import LagMonitor
from rulecast_stream.kafka.loop_metrics import LoopMetricsBuffer
from rulecast_stream.kafka.messages import Partition, offset_ranges
from rulecast_stream.kafka.schema_registry import RegistryDecoder
from rulecast_stream.kafka.topic_id import TopicIdWatch
from rulecast_stream.runtime.metrics import ConsumerMetrics, ProcessMetrics
from rulecast_stream.runtime.stop import StopFlag

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01  # On a quiet topic this is the longest that an event waits.
_LONGEST_RETRY_SECONDS = 10


def idle(metrics: ProcessMetrics, stop: StopFlag, why: str) -> None:
    """For a process with no work: it stays healthy, so that nothing restarts it in vain."""
    log.info("%s", why)
    metrics.ready.set(1)
    while not stop.requested:
        metrics.progress.set_to_current_time()
        stop.wait(1)


class ConsumeLoop:
    def __init__(
        self,
        clients: Clients,
        cluster: Cluster,
        handler: Handler,
        metrics: ConsumerMetrics,
        *,
        topics: Sequence[str] = (),
        keeper: StatefulHandler | None = None,
        starts: Mapping[Partition, int] | None = None,
        worker: int = 0,
    ) -> None:
        self._clients = clients
        self._handler = handler
        self._keeper = keeper
        self._metrics = metrics
        self._meter = LoopMetricsBuffer(metrics)
        self._lag = LagMonitor(cluster, metrics.lag)
        registry = clients.settings.schema_registry
        self._decoder = RegistryDecoder(registry) if registry else None
        self._undecoded: list[Message] = []  # Read, and waiting for Schema Registry.
        self._starts = starts or {}
        self._topics = topics or clients.settings.event_topics
        self._batch_events = BATCH_EVENTS[0]
        self._next_offsets: dict[Partition, int] = {}  # Of every assigned partition; < 0: unknown.
        self._uncommitted: set[Partition] = set()
        self._held_since = 0.0
        self._open_topics: Collection[str] = ()
        self._failures = 0
        self._retry_at = 0.0
        self._worker = worker
        self._identities = {topic: TopicIdWatch(cluster, topic) for topic in self._topics}
        self._topic_ids = {topic: watch.now() for topic, watch in self._identities.items()}
        self._join()

    def run(self, stop: StopFlag) -> None:
        tune_gc()
        try:
            while not stop.requested:
                self.step()
            self._checkpoint()
        finally:
            # After a failure nothing more may be stored; closing commits what already is.
            self._uncommitted.clear()
            self._consumer.close()

    def step(self) -> None:
        """One turn. While outputs fail, it reads nothing but stays in the group."""
        self._rejoin_for_new_topics()
        ready = self._handler.prepare()
        self._read_only(() if self._failures else ready)
        messages = self._poll()  # A rebalance within it changes what is undecoded.
        self._undecoded += messages
        now = time.monotonic()
        if now >= self._meter.due_at:
            self._meter.export()
        if now >= self._lag.due_at:
            self._lag.update(self._consumer, self._next_offsets)
        if self._failures and now < self._retry_at:
            return
        try:
            if self._undecoded:
                self._handle(self._undecoded)
            if self._keeper:
                self._keeper.turn(self._reached)
            if self._is_due():
                self._checkpoint()
        except OutputFailed as error:
            self._note_failure(error)

    def _join(self) -> None:
        self._consumer = self._clients.member(self._worker)
        self._consumer.subscribe(
            list(self._topics),
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def _rejoin_for_new_topics(self) -> None:
        """The client would go on at its old offsets, and skip the start of the new topic."""
        for topic, watch in self._identities.items():
            if (topic_id := watch.poll()) and topic_id != self._topic_ids[topic]:
                log.warning("Topic %s was created anew; reading it from its start", topic)
                self._consumer.close()
                self._topic_ids[topic] = topic_id
                self._starts = {p: at for p, at in self._starts.items() if p.topic != topic}
                self._join()

    def _store(self, offsets: Mapping[Partition, int]) -> None:
        """Each offset carries its topic's id, so that one from an earlier topic is known."""
        tagged = [TopicPartition(*p, at, self._topic_ids[p.topic]) for p, at in offsets.items()]
        if tagged:
            # Refused if the partitions were just lost; their next owner repeats the work.
            with suppress(KafkaException):
                self._consumer.store_offsets(offsets=tagged)

    def _poll(self) -> list[Message]:
        with self._clients.translate_errors("read events"):
            messages: list[Message] = self._consumer.consume(self._batch_events, _POLL_SECONDS)
        if not any(map(Message.error, messages)):
            return messages
        for error in filter(None, map(Message.error, messages)):
            if error.fatal():
                raise BrokerError(f"cannot read events: {error.str()}")
            self._clients.report(error)
        return [message for message in messages if not message.error()]

    def _handle(self, messages: list[Message]) -> None:
        started = time.monotonic()
        batch = MessageBatch.of(messages)
        if self._decoder:
            self._decoder.decode(batch)
        self._undecoded = []
        if not self._uncommitted:
            self._held_since = started
        for partition, offsets in offset_ranges(messages, one_topic=len(self._topics) == 1).items():
            if 0 <= self._next_offsets[partition] < offsets.start:
                self._count_gap(partition, offsets.start)
            self._next_offsets[partition] = offsets.stop
            self._uncommitted.add(partition)
        try:
            if batch:
                self._batch_events = batch_size(batch.values)
                self._handler.handle(batch)
        finally:
            sent_ms, nulls = messages[0].timestamp()[1], len(messages) - len(batch)
            delay_ms = now_ms() - sent_ms if sent_ms > 0 else None
            self._meter.note(len(messages), nulls, time.monotonic() - started, delay_ms)

    def _count_gap(self, partition: Partition, resumed_at: int) -> None:
        """Transactions and compaction skip offsets too; only those before the log's start count."""
        oldest, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        if (expired := min(oldest, resumed_at) - self._next_offsets[partition]) > 0:
            self._metrics.expired_events.inc(expired)
            log.warning("%d events of %s[%d] expired before they were read", expired, *partition)
            if self._keeper:
                self._keeper.note_gap(partition)

    def _reached(self, partition: Partition) -> int:
        """Only the client knows of the markers that end transactions, and of what has expired."""
        asked = TopicPartition(*partition)
        oldest, _ = self._consumer.get_watermark_offsets(asked, cached=True)
        position = self._consumer.position([asked])[0].offset
        return max(self._next_offsets[partition], position, oldest, 0)

    def _is_due(self) -> bool:
        waited_seconds = time.monotonic() - self._held_since if self._uncommitted else 0
        return bool(self._failures) or self._handler.is_due(waited_seconds)

    def _checkpoint(self) -> None:
        self._meter.export()
        self._handler.flush()
        self._store({each: self._next_offsets[each] for each in self._uncommitted})
        self._uncommitted.clear()
        if self._failures:
            log.info("The failure is over, and reading goes on")
        self._failures = 0

    def _note_failure(self, error: OutputFailed) -> None:
        delay = min(0.25 * 2 ** min(self._failures, 10), _LONGEST_RETRY_SECONDS)
        self._failures += 1
        self._retry_at = time.monotonic() + delay
        self._metrics.output_failures.inc()
        log.error("%s; nothing is lost, and reading waits until this succeeds", error)

    def _read_only(self, topics: Collection[str]) -> None:
        if topics != self._open_topics:
            before, self._open_topics = self._open_topics, topics
            changed = [p for p in self._next_offsets if (p.topic in topics) != (p.topic in before)]
            self._pause_or_resume(changed)

    def _pause_or_resume(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            is_open = partition.topic in self._open_topics
            switch = self._consumer.resume if is_open else self._consumer.pause
            switch([TopicPartition(*partition)])

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        if not assigned:
            return
        committed = dict.fromkeys(_partitions(assigned), -1)
        starts = {}
        with suppress(KafkaException):  # Then the client finds its position by itself.
            for each in consumer.committed(assigned, self._clients.timeout_seconds):
                partition = Partition(each.topic, each.partition)
                committed[partition] = each.offset
                if each.metadata and each.metadata != self._topic_ids[each.topic]:
                    starts[partition] = 0
                elif each.offset < 0 and not each.error and partition in self._starts:
                    starts[partition] = self._starts[partition]
        for each in assigned:
            each.offset = starts.get(Partition(each.topic, each.partition), each.offset)
        (consumer.incremental_assign if self._clients.is_cooperative else consumer.assign)(assigned)
        self._store(starts)
        self._next_offsets |= committed | starts
        if self._keeper:
            topic_ids = {partition: self._topic_ids[partition.topic] for partition in committed}
            self._keeper.take(topic_ids, self._next_offsets)
        self._pause_or_resume(committed)
        self._metrics.partitions.set(len(self._next_offsets))

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        """What is stored here is committed by the client as it gives the partitions up."""
        if self._uncommitted.intersection(_partitions(revoked)) and not self._failures:
            try:
                self._checkpoint()
            except OutputFailed as error:
                self._note_failure(error)
        self._forget(revoked)

    def _on_lost(self, _: Consumer, lost: list[TopicPartition]) -> None:
        log.warning("Lost its place in the group; uncommitted events will be read again")
        self._forget(lost)
        if not self._uncommitted:
            self._handler.discard()

    def _forget(self, partitions: list[TopicPartition]) -> None:
        if self._keeper:
            self._keeper.release(_partitions(partitions))
        for partition in _partitions(partitions):
            self._next_offsets.pop(partition, None)
            self._uncommitted.discard(partition)
            self._lag.forget(partition)
        self._undecoded = [
            message
            for message in self._undecoded
            if (message.topic(), message.partition()) in self._next_offsets
        ]
        self._metrics.partitions.set(len(self._next_offsets))


def _partitions(listed: list[TopicPartition]) -> list[Partition]:
    return [Partition(each.topic, each.partition) for each in listed]
