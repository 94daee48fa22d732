"""The consume loop of every service: polling, rebalance callbacks and pausing."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from confluent_kafka import Consumer, Message, TopicPartition

from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.batch import BATCH_EVENTS, MessageBatch, batch_size, tune_gc
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.committer import OffsetCommitter
from rulecast_stream.kafka.consumer_health import ConsumerHealth
from rulecast_stream.kafka.fatal_errors import check_fatal_error
from rulecast_stream.kafka.group_offsets import GroupOffsets
from rulecast_stream.kafka.handler import Handler, StatefulHandler
from rulecast_stream.kafka.lag import LagMonitor
from rulecast_stream.kafka.leaving import leave_group, leave_group_within
from rulecast_stream.kafka.loop_metrics import LoopMetricsBuffer
from rulecast_stream.kafka.messages import Partition, first_and_last
from rulecast_stream.kafka.schema_registry import RegistryDecoder
from rulecast_stream.kafka.topic_health import TopicHealth
from rulecast_stream.kafka.topic_id import TopicIdWatch
from rulecast_stream.runtime.metrics import ConsumerMetrics
from rulecast_stream.runtime.stop import StopFlag

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01  # On a quiet topic this is the longest that an event waits.
_LEAVING_SHARE = 0.9  # Of the time that is left to stop. The rest is for the process to end.


class ConsumeLoop:
    """Feeds a handler. `start_offsets` apply to partitions that have no committed offset.

    `followed_topics` are read by the handler itself, and checked along with the events' topics.
    """

    def __init__(
        self,
        clients: Clients,
        cluster: Cluster,
        handler: Handler,
        metrics: ConsumerMetrics,
        *,
        topics: Sequence[str] = (),
        followed_topics: Sequence[str] = (),
        stateful_handler: StatefulHandler | None = None,
        start_offsets: Mapping[Partition, int] | None = None,
        worker: int = 0,
    ) -> None:
        self._clients = clients
        self._cluster = cluster
        self._handler = handler
        self._stateful = stateful_handler
        self._metrics = metrics
        self._metrics_buffer = LoopMetricsBuffer(metrics)
        self._committer = OffsetCommitter(handler, self._store_offsets, self._metrics_buffer)
        self._lag = LagMonitor(cluster, metrics.lag)
        registry = clients.settings.schema_registry
        self._decoder = RegistryDecoder(registry) if registry else None
        # Kept between steps only if an output or decoding failed.
        self._unhandled: list[Message] = []
        self._start_offsets = start_offsets or {}
        self._topics = topics or clients.settings.event_topics
        self._batch_events = BATCH_EVENTS[0]
        self._next_offsets: dict[Partition, int] = {}  # Of every assigned partition; < 0: unknown.
        self._unpaused_topics: Collection[str] = ()
        self._worker = worker
        self._id_watches = {topic: TopicIdWatch(cluster, topic) for topic in self._topics}
        self._topic_ids = {topic: watch.fetch() for topic, watch in self._id_watches.items()}
        self._deleted_ids: set[str] = set()
        checked = [*self._topics, *followed_topics]
        self._topic_health = TopicHealth(clients, cluster, metrics.health, checked)
        self._consumer_health = ConsumerHealth(clients, metrics.health)
        self._subscribe()
        metrics.health.report("starting", None)

    def run(self, stop: StopFlag) -> None:
        """Step until `stop` is requested, then commit and leave the group."""
        tune_gc()
        stop.has_started = True
        has_run = not stop.requested
        try:
            with self._committer.commit_on_exit():
                while not stop.requested:
                    self.step()
        except Exception as error:
            stop.request(one_line(str(error)))  # Closing can hang, and this starts the deadline.
            raise
        finally:
            self._release_partitions()
            seconds = _LEAVING_SHARE * stop.seconds_left
            leave_group_within(seconds, self._clients, self._consumer, may_have_joined=has_run)
        check_fatal_error(self._clients)

    def step(self) -> None:
        """Poll once. While outputs fail, every partition is paused, and it stays in the group."""
        committer = self._committer
        self._resubscribe_if_recreated()
        ready_topics = self._handler.prepare()
        self._pause_all_except(() if committer.is_failing else ready_topics)
        messages = self._poll()  # A rebalance within it replaces `_unhandled`.
        self._unhandled += messages
        now = time.monotonic()
        if now >= self._metrics_buffer.due_at:
            self._metrics_buffer.export()
        if now >= self._lag.due_at:
            self._check_health(is_busy=len(messages) >= self._batch_events)
        if committer.is_backing_off:
            return
        try:
            if self._unhandled:
                self._handle(self._unhandled)
            if self._stateful:
                self._stateful.after_poll(self._position)
            if committer.is_due:
                committer.commit()
        except OutputFailed as error:
            committer.back_off(error)

    def _check_health(self, *, is_busy: bool) -> None:
        self._topic_health.poll()
        positions = {each: self._position(each) for each in self._next_offsets}
        progress = self._lag.update(positions, self._topic_health.has_leader)
        if self._topic_health.is_reachable:  # Or one outage would be reported four times.
            self._consumer_health.check(
                progress,
                set(self._unpaused_topics) - self._topic_health.unreadable,
                is_busy=is_busy,
                has_uncommitted=self._committer.has_uncommitted,
            )

    def _subscribe(self) -> None:
        self._is_leaving = False
        self._consumer = self._clients.group_consumer(self._worker, self._consumer_health.callbacks)
        self._offsets = GroupOffsets(
            self._clients,
            self._consumer,
            self._cluster.metadata.cluster_id or "",
            self._topic_ids,
            self._deleted_ids,
            self._start_offsets,
        )
        self._consumer.subscribe(
            list(self._topics),
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def _resubscribe_if_recreated(self) -> None:
        """Otherwise the client keeps its old offsets, and skips the start of the new topic."""
        for topic, watch in self._id_watches.items():
            if (topic_id := watch.poll()) and topic_id != self._topic_ids[topic]:
                log.warning("Topic %s was created anew, with id %s", topic, topic_id)
                self._offsets.last_handled.clear()  # They may be events of the new topic.
                self._release_partitions()
                leave_group(self._clients, self._consumer)
                with suppress(BrokerError):
                    self._cluster.refresh()  # The brokers' address may now lead to a mirror.
                self._deleted_ids.add(self._topic_ids[topic])
                self._topic_ids[topic] = topic_id
                starts = self._start_offsets.items()
                self._start_offsets = {p: offset for p, offset in starts if p.topic != topic}
                self._subscribe()

    def _release_partitions(self) -> None:
        """From here on, the rebalance callbacks have nothing to do."""
        self._is_leaving = True
        self._revoke(list(self._next_offsets))

    def _store_offsets(self, offsets: Mapping[Partition, int]) -> None:
        self._offsets.store(offsets)

    def _poll(self) -> list[Message]:
        with self._clients.translate_errors("read events"):
            messages: list[Message] = self._consumer.consume(self._batch_events, _POLL_SECONDS)
        if any(map(Message.error, messages)):
            for message in messages:
                if error := message.error():
                    self._consumer_health.on_error(error)
                    self._clients.log_error(error, message.topic())
            messages = [message for message in messages if not message.error()]
        check_fatal_error(self._clients)
        return messages

    def _handle(self, messages: list[Message]) -> None:
        started = time.monotonic()
        batch = MessageBatch.from_messages(messages)
        if self._decoder:
            self._decoder.decode(batch)
        self._unhandled = []
        ends = first_and_last(messages, one_topic=len(self._topics) == 1)
        for partition, (first, last) in ends.items():
            self._check_continuity(partition, first.offset() or 0)
            self._next_offsets[partition] = next_offset = (last.offset() or 0) + 1
            self._offsets.last_handled[partition] = last
            self._committer.mark_handled(partition, next_offset)
            offsets = next_offset - (first.offset() or 0)
            batch.is_consecutive = len(ends) == 1 and offsets == len(batch) == len(messages)
        try:
            if batch:
                self._batch_events = batch_size(batch.values)
                self._handler.handle(batch)
        finally:
            sent_ms, nulls = messages[0].timestamp()[1], len(messages) - len(batch)
            delay_ms = now_ms() - sent_ms if sent_ms > 0 else None
            seconds = time.monotonic() - started
            self._metrics_buffer.record_batch(len(messages), nulls, seconds, delay_ms)

    def _check_continuity(self, partition: Partition, offset: int) -> None:
        expected = self._next_offsets[partition]
        if 0 <= expected < offset:
            self._count_expired(partition, offset)
        elif offset < expected and not self._stateful:  # That handler says so itself.
            message = "Offsets of %s[%d] went back from %d to %d; its log was truncated"
            log.warning(message, *partition, expected, offset)

    def _count_expired(self, partition: Partition, resumed_at: int) -> None:
        """Transactions and compaction skip offsets too; only those before the log's start count."""
        oldest, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        if (expired := min(oldest, resumed_at) - self._next_offsets[partition]) > 0:
            self._metrics.expired_events.inc(expired)
            log.warning("%d events of %s[%d] expired before they were read", expired, *partition)
            if self._stateful:
                self._stateful.on_offset_gap(partition)

    def _position(self, partition: Partition) -> int:
        """The next offset to read. Only the client sees transaction markers and expired offsets."""
        key = TopicPartition(*partition)
        oldest, _ = self._consumer.get_watermark_offsets(key, cached=True)
        position = self._consumer.position([key])[0].offset
        return max(self._next_offsets[partition], position, oldest, 0)

    def _pause_all_except(self, topics: Collection[str]) -> None:
        if topics != self._unpaused_topics:
            before, self._unpaused_topics = self._unpaused_topics, topics
            changed = [p for p in self._next_offsets if (p.topic in topics) != (p.topic in before)]
            self._pause_or_resume(changed)

    def _pause_or_resume(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            is_read = partition.topic in self._unpaused_topics
            switch = self._consumer.resume if is_read else self._consumer.pause
            switch([TopicPartition(*partition)])

    def _on_assign(self, _: Consumer, assigned: list[TopicPartition]) -> None:
        self._consumer_health.on_assign()
        if self._is_leaving or not assigned:
            return
        first_offsets = self._offsets.assign(assigned)
        self._next_offsets |= first_offsets
        if self._stateful:
            topic_ids = {partition: self._topic_ids[partition.topic] for partition in first_offsets}
            self._stateful.on_assign(topic_ids, self._next_offsets)
        self._pause_or_resume(first_offsets)
        self._metrics.partitions.set(len(self._next_offsets))

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        if not self._is_leaving:
            self._revoke(_partitions(revoked))

    def _on_lost(self, _: Consumer, lost: list[TopicPartition]) -> None:
        log.warning("Lost its place in the group; uncommitted events will be read again")
        if not self._is_leaving:
            self._committer.on_lost(_partitions(lost))
            self._unassign(_partitions(lost))

    def _revoke(self, partitions: list[Partition]) -> None:
        self._committer.on_revoke(partitions)
        self._unassign(partitions)

    def _unassign(self, partitions: list[Partition]) -> None:
        if self._stateful:
            self._stateful.on_revoke(partitions)
        for partition in partitions:
            self._next_offsets.pop(partition, None)
            self._offsets.last_handled.pop(partition, None)
            self._lag.remove(partition)
        self._unhandled = [
            message
            for message in self._unhandled
            if (message.topic(), message.partition()) in self._next_offsets
        ]
        self._metrics.partitions.set(len(self._next_offsets))


def _partitions(listed: list[TopicPartition]) -> list[Partition]:
    return [Partition(each.topic, each.partition) for each in listed]
